package config

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dirs are the places where the program keeps things.
type Dirs struct {
	Home string // the config home
	Data string // what agents may see, so never under Home
}

// UserDirs finds the current user's directories from the environment.
func UserDirs() (dirs Dirs, err error) {
	if dirs.Home = os.Getenv("CALCIFORGE_CONFIG_HOME"); dirs.Home != "" {
		dirs.Home, err = filepath.Abs(ExpandHome(dirs.Home))
	} else {
		dirs.Home, err = xdgDir("XDG_CONFIG_HOME", ".config")
	}
	if err != nil {
		return dirs, err
	}
	dirs.Data, err = xdgDir("XDG_DATA_HOME", ".local/share")
	return dirs, err
}

func xdgDir(variable, fallback string) (string, error) {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "calciforge"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("set HOME or %s: %w", variable, err)
	}
	return filepath.Join(home, fallback, "calciforge"), nil
}

// State holds the database, the control socket and files on their way to chat.
func (d Dirs) State() string { return filepath.Join(d.Home, "state") }

// Artifacts holds the files that agents have made, until they are delivered.
func (d Dirs) Artifacts() string { return filepath.Join(d.State(), "artifacts") }

// Downloads is where the terminal saves the files that agents send.
func (d Dirs) Downloads() string { return filepath.Join(d.Data, "downloads") }

// Workspaces holds one directory for each identity and scope.
func (d Dirs) Workspaces() string { return filepath.Join(d.Data, "workspaces") }

// SearchPath lists where the config file may be, in order.
func (d Dirs) SearchPath() []string {
	return []string{filepath.Join(d.Home, "config.toml"), ExpandHome("~/.calciforge/config.toml"), "/etc/calciforge/config.toml"}
}

// Find returns the first config file on the search path. One that exists and cannot be
// read still counts, so that the person hears of it.
func (d Dirs) Find() (string, bool) {
	for _, path := range d.SearchPath() {
		if _, err := os.Lstat(path); !os.IsNotExist(err) {
			return path, true
		}
	}
	return "", false
}
