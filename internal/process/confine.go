package process

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Confinement limits a program and its descendants. They may read all but Hide, and write
// only under Write. The deepest path decides: a Read or Write path inside a hidden one is given
// back, and a hidden path inside a given one stays hidden. They cannot signal or inspect other
// processes, gain privileges, or mount, which a vendor's own sandbox may need.
//
// A directory that leads to a hidden path is frozen: its present entries work, and it takes no
// new ones. Starting a confined program fails unless CanConfine.
type Confinement struct {
	Hide, Read, Write []string
	// Whole, if set, may be read and written throughout, whatever is hidden inside it.
	Whole string

	// TempIn, if set, gets a private directory that lasts as long as the program.
	// Each of TempVariables names it.
	TempIn        string
	TempVariables []string
}

// around returns the fewest paths that cover root but none of the hidden paths.
func around(root string, hidden []string) (paths []string) {
	if slices.Contains(hidden, root) {
		return nil
	}
	prefix := strings.TrimSuffix(root, "/") + "/"
	if !slices.ContainsFunc(hidden, func(path string) bool { return strings.HasPrefix(path, prefix) }) {
		return []string{root}
	}
	entries, _ := os.ReadDir(root) // what cannot be listed is not given
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 { // a link's target has its own rights
			paths = append(paths, around(prefix+entry.Name(), hidden)...)
		}
	}
	return paths
}

// resolve follows the links in as much of path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
