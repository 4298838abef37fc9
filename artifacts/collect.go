package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Collect moves what an agent left in dir, a path inside workspace, into a new run, in
// name order. If it refuses the files, it sets them aside in the workspace, so that they
// are neither lost nor refused again after the next turn.
func (s *Store) Collect(ctx context.Context, workspace, dir string) ([]File, error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), dir)
	if len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return nil, nil
	}
	run, err := s.NewRun(ctx, TurnLimits)
	if err != nil {
		return nil, err
	}
	files, err := run.addTree(root, dir)
	if err != nil {
		aside := "unsent-" + time.Now().Format("20060102-150405.000000")
		return nil, errors.Join(err, run.Discard(), root.Rename(dir, aside), root.MkdirAll(dir, 0o700))
	}
	// The directory itself stays, since a warm agent's sandbox may be bound to it.
	for _, entry := range entries {
		err = errors.Join(err, root.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return files, err
}

func (r *Run) addTree(workspace *os.Root, dir string) (files []File, err error) {
	// Through a link, even one within the workspace, we would take and delete other work.
	if info, err := workspace.Lstat(dir); err != nil || !info.IsDir() {
		return nil, RefusedError("the artifact directory was replaced by a link or a file")
	}
	root, err := workspace.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		// O_NONBLOCK: opening a named pipe must not hang the turn.
		source, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			if entry.Type()&fs.ModeSymlink != 0 {
				return RefusedError(fmt.Sprintf("%s is a link that leads outside the artifact directory", SafeName(path, "", 1)))
			}
			return err
		}
		defer source.Close()
		if info, err := source.Stat(); err != nil || !info.Mode().IsRegular() {
			return err
		}
		file, err := r.Add(entry.Name(), "", "", source)
		files = append(files, file)
		return err
	})
	return files, err
}
