// Package memory holds companionintelligence, the OpenClaw plugin that makes CI-Server the
// agent's long-term memory.
package memory

import (
	"embed"
	"io/fs"

	"github.com/calciforge/calciforge/openclaw/pluginfs"
)

// ID names the plugin in OpenClaw's config.
const ID = "companionintelligence"

//go:embed plugin
var embedded embed.FS

// Files returns the plugin's folder.
func Files() fs.FS {
	files, _ := fs.Sub(embedded, "plugin") // the name is valid
	return files
}

// Write puts the plugin in dir, over any earlier copy, but over nobody else's files.
func Write(dir string) error { return pluginfs.Write(ID, Files(), dir) }
