package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/statelock"
	"github.com/calciforge/calciforge/sessions"
)

var errRunning = errors.New("calciforge is running: stop the daemon and any chat, then restore")

// restoration is one run of Restore.
type restoration struct {
	dirs     config.Dirs
	manifest manifest
	id       string              // ends the names of the folders that it makes
	stages   map[string]*os.Root // by area, where the archive is unpacked
	moves    [][2]string         // made so far
}

// Restore unpacks and checks the whole archive, and only then moves it into place. What it
// replaces is kept, and out hears where.
func Restore(ctx context.Context, dirs config.Dirs, in io.Reader, out io.Writer) error {
	archive, err := openArchive(interruptible{ctx, in})
	if err != nil {
		return err
	}
	lock, err := statelock.ForTerminal(dirs.State())
	if err != nil {
		return err
	} else if lock == nil {
		return errRunning
	}
	defer func() { _ = lock.Release() }() // it ends with the process anyway
	if databaseInUse(dirs.State()) {
		return errRunning
	}
	r := &restoration{dirs: dirs, manifest: archive.manifest, id: stamp() + "-" + rand.Text()[:4], stages: map[string]*os.Root{}}
	defer r.removeStages()
	if err := r.stage(archive); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	if err := r.swap(); err != nil {
		return fmt.Errorf("nothing was restored: %w", errors.Join(err, r.undo()))
	}
	fmt.Fprintf(out, "Restored the backup of %s.\n", r.manifest.Created.Local().Format("2 January 2006, 15:04"))
	for _, a := range r.manifest.areas(dirs) {
		if _, err := os.Stat(r.keptIn(a)); err == nil {
			fmt.Fprintf(out, "What it replaced is in %s.\n", r.keptIn(a))
		}
	}
	return r.placeOutside(out)
}

// databaseInUse finds a daemon that serves only the gateway, and so does not lock the state.
// SQLite holds a lock on each database that a process has open.
func databaseInUse(dir string) bool {
	entries, _ := os.ReadDir(dir) // it was just locked
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if filepath.Ext(entry.Name()) != ".db" {
			return false
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return false
		}
		defer file.Close()
		probe := syscall.Flock_t{Type: syscall.F_WRLCK}
		return syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &probe) == nil && probe.Type != syscall.F_UNLCK
	})
}

func (r *restoration) keptIn(a area) string { return filepath.Join(a.dir, replacedPrefix+r.id) }

func (r *restoration) stage(archive *archive) (err error) {
	for _, a := range append(r.manifest.areas(r.dirs), area{outside, r.dirs.Home}) {
		dir := filepath.Join(a.dir, scratchPrefix+a.name+"-"+r.id)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		r.stages[a.name] = root
	}
	if err := archive.unpack(r.stages); err != nil {
		return err
	}
	if _, err := r.stages[state].Stat(sessions.FileName); err == nil {
		return sessions.PrepareRestored(filepath.Join(r.stages[state].Name(), sessions.FileName))
	}
	return nil
}

func (r *restoration) removeStages() {
	for _, stage := range r.stages {
		_ = errors.Join(stage.Close(), os.RemoveAll(stage.Name())) // the archive has all that is left there
	}
}

// swap moves entries, and not the areas themselves, which may be mount points and hold our lock.
// In the config home, a file that the archive lacks stays.
func (r *restoration) swap() error {
	for _, a := range r.manifest.areas(r.dirs) {
		stage := r.stages[a.name]
		present, err := os.ReadDir(a.dir)
		if err != nil {
			return err
		}
		for _, entry := range present {
			if _, err := stage.Lstat(entry.Name()); !a.leaves(entry.Name()) && (err == nil || a.name != home) {
				if err := r.move(entry.Name(), a.dir, r.keptIn(a)); err != nil {
					return err
				}
			}
		}
		staged, err := os.ReadDir(stage.Name())
		if err != nil {
			return err
		}
		for _, entry := range staged {
			if !a.leaves(entry.Name()) {
				if err := r.move(entry.Name(), stage.Name(), a.dir); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *restoration) move(name, fromDir, toDir string) error {
	from, to := filepath.Join(fromDir, name), filepath.Join(toDir, name)
	if err := os.MkdirAll(toDir, 0o700); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	r.moves = append(r.moves, [2]string{from, to})
	return nil
}

func (r *restoration) undo() (err error) {
	for _, move := range slices.Backward(r.moves) {
		err = errors.Join(err, os.Rename(move[1], move[0]))
	}
	return err
}

// placeOutside puts back the files that are missing. One that differs may be another
// program's too, so it stays, and the archive's copy is kept in the config home.
func (r *restoration) placeOutside(out io.Writer) error {
	for i, path := range r.manifest.Outside {
		path = config.ExpandHome(path)
		content, err := r.stages[outside].ReadFile(strconv.Itoa(i))
		if err != nil {
			return err
		}
		if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, content) {
			continue
		}
		if createPrivate(path, content) == nil {
			fmt.Fprintf(out, "Put back %s.\n", path)
			continue
		}
		kept := filepath.Join(r.keptIn(area{home, r.dirs.Home}), fmt.Sprintf("from-backup-%d-%s", i, filepath.Base(path)))
		if err := createPrivate(kept, content); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s differs or cannot be written, and was left. The backup's copy is %s.\n", path, kept)
	}
	return nil
}

func createPrivate(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
