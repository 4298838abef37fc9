package install

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/calciforge/calciforge/install/host"
)

// Binary is a build of calciforge on this machine.
type Binary struct {
	Path     string
	Platform string // such as "linux/arm64"
	Version  string // "" if it is not this program
}

// FindBinary describes the build at path or, if that is "", this program.
func FindBinary(path, version string) (Binary, error) {
	if path == "" {
		path, err := os.Executable()
		return Binary{Path: path, Platform: runtime.GOOS + "/" + runtime.GOARCH, Version: version}, err
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil || !strings.HasSuffix(info.Path, "/cmd/calciforge") {
		return Binary{}, fmt.Errorf("--binary must be an unpacked calciforge program: %w", cmp.Or(err, fmt.Errorf("%s is another", path)))
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	return Binary{Path: path, Platform: settings["GOOS"] + "/" + settings["GOARCH"]}, nil
}

// programPath is where install puts the binary.
func (h *hub) programPath() string {
	if h.host.UID == "0" {
		return "/usr/local/bin/calciforge"
	}
	return h.host.Home + "/.local/bin/calciforge"
}

// planBinary chooses h.program, and copies it over unless the host has the same one.
func (h *hub) planBinary(ctx context.Context, binary Binary, r *receipt) ([]host.Step, error) {
	h.program = h.programPath()
	file, err := h.host.Stat(ctx, h.program)
	if err != nil {
		return nil, err
	}
	present := h.program
	if !file.Exists() {
		if present, err = h.host.Find(ctx, "calciforge"); err != nil {
			return nil, err
		}
	}
	if binary.Platform != h.host.Platform {
		if version, _ := h.host.Exec(ctx, present, "--version"); binary.Version != "" && strings.HasSuffix(version, " "+binary.Version+"\n") {
			h.program = present
			return nil, nil
		}
		goos, goarch, _ := strings.Cut(h.host.Platform, "/")
		return nil, fmt.Errorf("%s needs the %s build, and this one is %s: unpack that release, or build it with "+
			"`GOOS=%s GOARCH=%s go build ./cmd/calciforge`, and pass it as --binary", h.name, h.host.Platform, binary.Platform, goos, goarch)
	}
	content, err := os.ReadFile(binary.Path)
	if err != nil {
		return nil, err
	}
	if present != "" && present != h.program {
		if other, err := h.host.Stat(ctx, present); err != nil || other.Holds(content) {
			h.program = present
			return nil, err
		}
	}
	r.note(file)
	return host.Write(file, content, 0o755), nil
}
