package image_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/openclaw/image"
)

// armBinary is as much of a Linux arm64 program as is looked at.
const armBinary = "\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"

func write(t *testing.T, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOnlyALinuxBinaryForTheEngineIsTaken(t *testing.T) {
	for _, content := range []string{armBinary, "\xcf\xfa\xed\xfe a program for macOS", ""} {
		_, err := image.New(image.Options{Binary: write(t, filepath.Join(t.TempDir(), "binary"), content)}, "amd64")
		if !errors.Is(err, image.ErrNoBinary) || !strings.Contains(err.Error(), "GOOS=linux GOARCH=amd64") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestTheTagFollowsTheBinaryAndTheArguments(t *testing.T) {
	tag := func(binary, version string) string {
		files, err := image.New(image.Options{Binary: write(t, filepath.Join(t.TempDir(), "binary"), binary), Args: map[string]string{"V": version}}, "arm64")
		if err != nil {
			t.Fatal(err)
		}
		tag, _ := files.Tag()
		return tag
	}
	if first := tag(armBinary, "1"); first != tag(armBinary, "1") || first == tag(armBinary+"x", "1") || first == tag(armBinary, "2") {
		t.Errorf("the tag %s does not follow its inputs", first)
	}
}

func TestWritingOutKeepsPeoplesFiles(t *testing.T) {
	dir := t.TempDir()
	files, err := image.New(image.Options{Binary: write(t, filepath.Join(t.TempDir(), "binary"), armBinary)}, "arm64")
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "compose.yaml"), "edited")
	if err := errors.Join(files.Write(dir), files.Write(dir)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"compose.yaml": "edited", "calciforge-linux-arm64": armBinary} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s is %q", name, got)
		}
	}
	if write(t, filepath.Join(dir, "Dockerfile"), "FROM mine"); files.Write(dir) == nil {
		t.Error("another Dockerfile was overwritten")
	}
}

func TestTheImagePinsTheOpenClawThatIsTested(t *testing.T) {
	dockerfile, _ := os.ReadFile("context/Dockerfile")
	tools, _ := os.ReadFile("../../.ci/install-tools")
	if pin := regexp.MustCompile(`OPENCLAW_VERSION=(\S+)`).FindSubmatch(dockerfile); pin == nil || !strings.Contains(string(tools), "openclaw@"+string(pin[1])+"\n") {
		t.Errorf("the Dockerfile has %q, which .ci/install-tools does not install", pin)
	}
}
