package backup

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/config"
)

// Options say what to save.
type Options struct {
	Setup      app.Setup
	Workspaces bool
	Notes      io.Writer // hears of whatever is left out
}

// SaveFile writes a new private file, which appears only once it is whole.
func SaveFile(ctx context.Context, options Options, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists: name a new file", path)
	}
	if err := requireContent(options.Setup); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), scratchPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(Save(ctx, options, draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func requireContent(setup app.Setup) error {
	if _, err := os.Stat(setup.Dirs.State()); setup.Config == "" && err != nil {
		return fmt.Errorf("there is no config and no state in %s: run this as the user who runs calciforge", setup.Dirs.Home)
	}
	return nil
}

// Save writes the archive. A daemon may be running: each database is saved as of one instant.
func Save(ctx context.Context, options Options, out *os.File) error {
	if err := requireContent(options.Setup); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(out, 256<<10)
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
	w := &writer{ctx: ctx, tar: tar.NewWriter(zipped), notes: options.Notes, buffer: make([]byte, 64<<10)}
	w.itself, _ = out.Stat()
	m := manifest{Format: format, Version: options.Setup.Version, Created: time.Now(), Workspaces: options.Workspaces, Outside: outsideFiles(options)}
	if err := w.addManifest(m); err != nil {
		return err
	}
	for i, path := range m.Outside {
		if err := w.addOwn(config.ExpandHome(path), fmt.Sprint(outside, "/", i)); err != nil {
			return err
		}
	}
	for _, area := range m.areas(options.Setup.Dirs) {
		if err := w.addArea(area); err != nil {
			return err
		}
	}
	return errors.Join(w.tar.Close(), zipped.Close(), buffered.Flush())
}

// outsideFiles lists the config and credential files that are not in the config home.
func outsideFiles(options Options) (paths []string) {
	setup := options.Setup
	if setup.Config == "" {
		return nil
	}
	named := []string{setup.Config}
	if program, err := app.Load(setup, io.Discard, io.Discard); err != nil {
		fmt.Fprintln(options.Notes, "warning: the config has errors, so credential files outside", setup.Dirs.Home, "are left out")
	} else {
		named = append(named, program.Config.CredentialFiles()...)
	}
	for _, path := range named {
		if strings.HasPrefix(path, setup.Dirs.Home+"/") {
			continue
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			fmt.Fprintf(options.Notes, "warning: %s is left out, since no file is there\n", path)
		} else if rest, ok := strings.CutPrefix(path, config.ExpandHome("~")+"/"); ok {
			paths = append(paths, "~/"+rest)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func (w *writer) addManifest(m manifest) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		err = w.tar.WriteHeader(&tar.Header{Name: manifestName, Mode: 0o600, Size: int64(len(text)), ModTime: m.Created})
	}
	if err == nil {
		_, err = w.tar.Write(text)
	}
	return err
}

func (w *writer) addArea(a area) error {
	root, err := os.OpenRoot(a.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	if a.name == workspaces {
		return w.addAgentsDir(root, a.name, a.leaves)
	}
	return w.addOwnDir(a.dir, a.name, a.leaves)
}
