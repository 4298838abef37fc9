// Package backup saves an installation to one archive, and puts it back.
//
// The archive is a gzipped tar. It begins with manifest.json, and has a folder for each area:
// home, state and workspaces. Under outside are the files that the config names elsewhere.
package backup

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/calciforge/calciforge/internal/config"
)

const (
	format       = 1
	manifestName = "manifest.json"

	home, state, workspaces, outside = "home", "state", "workspaces", "outside"

	// Scratch and replaced files stay inside their own area, which is on the same file system
	// and is hidden from agents.
	scratchPrefix, replacedPrefix = ".scratch-", ".replaced-"
	backupsDir                    = "backups"
)

type manifest struct {
	Format     int       `json:"format"`
	Version    string    `json:"version"`
	Created    time.Time `json:"created"`
	Workspaces bool      `json:"workspaces"`
	// Outside holds the path of outside/0, outside/1 and so on, from ~ where it can be.
	Outside []string `json:"outside,omitempty"`
}

type area struct{ name, dir string }

// areas lists the state first, so that the files which its snapshot names are saved after it.
func (m manifest) areas(dirs config.Dirs) []area {
	areas := []area{{state, dirs.State()}, {home, dirs.Home}}
	if m.Workspaces {
		areas = append(areas, area{workspaces, dirs.Workspaces()})
	}
	return areas
}

// leaves reports whether an entry at the top of the area is neither saved nor replaced.
func (a area) leaves(name string) bool {
	return strings.HasPrefix(name, scratchPrefix) || strings.HasPrefix(name, replacedPrefix) ||
		a.name == home && (name == state || name == backupsDir) ||
		a.name == state && strings.HasSuffix(name, ".lock") ||
		a.name == workspaces && name == ".tmp"
}

func stamp() string { return time.Now().Format("20060102-150405") }

// DefaultPath is a new name in the config home, since an agent could read an archive elsewhere.
func DefaultPath(dirs config.Dirs) string {
	return filepath.Join(dirs.Home, backupsDir, "calciforge-"+stamp()+".tar.gz")
}

// interruptible lets a long copy end with its context.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
