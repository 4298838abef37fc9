package host

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// functions work with both GNU's and BSD's tools. A missing file's digest is empty.
const functions = `set -e
digest() { [ ! -e "$1" ] || if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -c1-64; }
fail() { echo "$*" >&2; exit 1; }
`

const inspect = functions + `file=$1 mode=0
[ ! -L "$file" ] || file=$(readlink -f "$file") || fail "$1 is a link that leads nowhere"
if [ -e "$file" ]; then
	[ -f "$file" ] && [ -r "$file" ] || fail "$file is not a file that this account can read"
	mode=$(stat -c %a "$file" 2>/dev/null || stat -f %Lp "$file")
fi
dir=$(dirname "$file"); while [ ! -e "$dir" ]; do dir=$(dirname "$dir"); done
printf '%s\0' "$file" "$mode" "$(digest "$file")" "$dir"
[ -z "$2" ] || [ ! -e "$file" ] || { [ $(wc -c <"$file") -le 16777216 ] || fail "$file is larger than 16 MiB"; cat "$file"; }`

// File is what was found at a path.
type File struct {
	Path   string // with a last link followed
	Mode   fs.FileMode
	Digest string // "" if there is no file
	Text   string

	nearestDir string // the deepest of its directories that exists
}

// Exists reports whether there was a file.
func (f File) Exists() bool { return f.Digest != "" }

// Holds reports whether the file had exactly this content.
func (f File) Holds(content []byte) bool { return f.Digest == digest(content) }

// Missing lists what a write would make: the file, then its directories from the deepest.
func (f File) Missing() (paths []string) {
	for path := f.Path; !f.Exists() && len(path) > len(f.nearestDir); path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		paths = append(paths, path)
	}
	return paths
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// Read returns the file at an absolute path, which need not exist.
func (h *Host) Read(ctx context.Context, path string) (File, error) {
	return h.inspect(ctx, path, "text")
}

// Stat is Read without the text.
func (h *Host) Stat(ctx context.Context, path string) (File, error) { return h.inspect(ctx, path, "") }

func (h *Host) inspect(ctx context.Context, path, withText string) (File, error) {
	output, err := h.Run(ctx, inspect, path, withText)
	if err != nil {
		return File{}, err
	}
	fields := strings.SplitN(output, "\x00", 5)
	if len(fields) < 5 {
		return File{}, fmt.Errorf("the answer about %s was cut short", path)
	}
	mode, err := strconv.ParseUint(fields[1], 8, 32)
	return File{Path: fields[0], Mode: fs.FileMode(mode), Digest: fields[2], nearestDir: fields[3], Text: fields[4]}, err
}
