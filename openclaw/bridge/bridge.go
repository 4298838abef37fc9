// Package bridge holds calciforge-channel, the OpenClaw plugin that takes turns over HTTP and
// posts their answers to /hooks/reply.
package bridge

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"
)

// ID names the plugin in OpenClaw's config.
const ID = "calciforge-channel"

//go:embed plugin
var embedded embed.FS

// Files returns the plugin's folder.
func Files() fs.FS {
	files, _ := fs.Sub(embedded, "plugin") // the name is valid
	return files
}

// Write puts the plugin in dir, over any earlier copy, but over nobody else's files.
func Write(dir string) error {
	entries, err := fs.ReadDir(Files(), ".")
	if err != nil {
		return err
	}
	manifest, _ := os.ReadFile(filepath.Join(dir, "openclaw.plugin.json")) // without one, nothing here is ours
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, entry.Name())); err == nil && gjson.GetBytes(manifest, "id").Str != ID {
			return fmt.Errorf("%s holds a %s that is not this plugin's: choose a new folder", dir, entry.Name())
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		content, err := fs.ReadFile(Files(), entry.Name())
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
