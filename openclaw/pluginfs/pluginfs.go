// Package pluginfs writes out the OpenClaw plugins that the binary carries.
package pluginfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"
)

// Write puts the files of plugin id in dir, over any earlier copy, but over nobody else's files.
func Write(id string, files fs.FS, dir string) error {
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return err
	}
	manifest, _ := os.ReadFile(filepath.Join(dir, "openclaw.plugin.json")) // without one, nothing here is ours
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, entry.Name())); err == nil && gjson.GetBytes(manifest, "id").Str != id {
			return fmt.Errorf("%s holds a %s that is not this plugin's: choose a new folder", dir, entry.Name())
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		content, err := fs.ReadFile(files, entry.Name())
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
