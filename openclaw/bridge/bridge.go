// Package bridge holds calciforge-channel, the OpenClaw plugin that takes turns over HTTP and
// posts their answers to /hooks/reply.
package bridge

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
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

// Write puts the plugin in dir, over any earlier copy.
func Write(dir string) error {
	entries, err := fs.ReadDir(Files(), ".")
	if err != nil {
		return err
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
