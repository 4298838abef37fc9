package adapters

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// MakeDirs makes Workspace and OutDir, and checks that Dir exists.
func (t Turn) MakeDirs() error {
	if err := os.MkdirAll(t.Workspace, 0o700); err != nil {
		return err
	}
	if t.Dir != t.Workspace {
		if info, err := os.Stat(t.Dir); err != nil || !info.IsDir() {
			return &Failure{Class: Refused, Sentence: "The session's working directory is missing. Restore it, or send !new.", Cause: err}
		}
	}
	if t.OutDir == "" {
		return nil
	}
	// The agent can plant links in its workspace, and its sandbox is opened to OutDir.
	root, err := os.OpenRoot(t.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range []string{filepath.Dir(t.RelativeOutDir()), t.RelativeOutDir()} {
		info, err := root.Lstat(dir)
		if err == nil && info.IsDir() {
			continue
		} else if err == nil && info.Mode()&os.ModeSymlink != 0 {
			_ = root.Remove(dir) // MkdirAll reports it if this fails
		}
		if err := root.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// RelativeOutDir is OutDir as a path inside Workspace.
func (t Turn) RelativeOutDir() string {
	return strings.TrimPrefix(t.OutDir, t.Workspace+string(filepath.Separator))
}

// OutDirs counts the turns that use each artifact directory. Where sessions share one, the last
// turn to leave collects it, so that no file is taken while it is being written.
type OutDirs struct{ dirs sync.Map }

type outDir struct {
	sync.Mutex
	turns int
}

// Enter returns the function to leave by, which calls collect if no other turn is left.
func (o *OutDirs) Enter(turn Turn, shared bool) (leave func(collect func())) {
	if turn.OutDir == "" {
		return func(func()) {}
	} else if !shared {
		return func(collect func()) { collect() }
	}
	value, _ := o.dirs.LoadOrStore(turn.OutDir, &outDir{})
	dir := value.(*outDir)
	dir.Lock()
	defer dir.Unlock()
	dir.turns++
	return func(collect func()) {
		dir.Lock()
		defer dir.Unlock()
		if dir.turns--; dir.turns == 0 {
			collect()
		}
	}
}
