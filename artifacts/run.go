// Package artifacts holds files on their way between people and agents. It owns their
// names, their limits and their pruning.
package artifacts

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// File is a stored file. Path is ours alone, and never shown to a person.
type File struct {
	Path    string `json:"path"`
	Name    string `json:"name"`
	MIME    string `json:"mime"`
	Caption string `json:"caption,omitempty"`
	Size    int64  `json:"size"`
}

// IsImage reports whether models take the file as a picture.
func (f File) IsImage() bool {
	switch f.MIME {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return true
	}
	return false
}

// MaxFileSize is the largest file that is carried, in either direction.
const MaxFileSize = 25 << 20

// Limits bounds one run.
type Limits struct {
	Files int
	Total int64
}

// TurnLimits applies to the files of one message or one reply.
var TurnLimits = Limits{Files: 16, Total: 100 << 20}

// A RefusedError says, in words fit for chat, why files were not taken.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// ErrTooLarge refuses a file over MaxFileSize.
const ErrTooLarge RefusedError = "a file is larger than 25 MiB"

// Run is the directory for the files of one message or reply. One goroutine uses it at a time.
type Run struct {
	base, dir string // dir lies in base, and no link may lead out of base
	limits    Limits
	count     int
	total     int64
	names     map[string]bool
}

// In returns a run in dir, a path inside base, which an agent may also write to.
// The directory is made with the first file.
func In(base, dir string, limits Limits) *Run {
	return &Run{base: base, dir: dir, limits: limits, names: map[string]bool{}}
}

// Add stores content under a safe form of name.
func (r *Run) Add(name, mediaType, caption string, content io.Reader) (File, error) {
	spooled, err := r.Spool(content)
	if err != nil {
		return File{}, err
	}
	return r.Keep(spooled, name, mediaType, caption)
}

// Spooled is stored content that has no name yet.
type Spooled struct {
	position int
	Size     int64
}

func (r *Run) spoolPath(position int) string {
	return filepath.Join(r.dir, "."+strconv.Itoa(position))
}

// Spool is the first half of Add, for a stream in which the name may follow the content.
func (r *Run) Spool(content io.Reader) (Spooled, error) {
	if r.count++; r.count > r.limits.Files {
		return Spooled{}, RefusedError(fmt.Sprintf("there are more than %d files", r.limits.Files))
	}
	root, err := os.OpenRoot(r.base)
	if err != nil {
		return Spooled{}, err
	}
	defer root.Close()
	if err := root.MkdirAll(r.dir, 0o700); err != nil {
		return Spooled{}, err
	}
	file, err := root.OpenFile(r.spoolPath(r.count), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return Spooled{}, err
	}
	size, err := io.Copy(file, io.LimitReader(content, MaxFileSize+1))
	switch {
	case err != nil:
	case size > MaxFileSize:
		err = ErrTooLarge
	case r.total+size > r.limits.Total:
		err = RefusedError(fmt.Sprintf("the files come to more than %d MiB", r.limits.Total>>20))
	default:
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return Spooled{}, errors.Join(err, root.Remove(r.spoolPath(r.count)))
	}
	r.total += size
	return Spooled{position: r.count, Size: size}, nil
}

// Keep is the second half of Add.
func (r *Run) Keep(spooled Spooled, name, mediaType, caption string) (File, error) {
	mediaType = SafeMIME(mediaType, name)
	safe := SafeName(name, mediaType, spooled.position)
	name = safe
	for n := 2; r.names[strings.ToLower(name)]; n++ {
		name = withSuffix(safe, "-"+strconv.Itoa(n))
	}
	r.names[strings.ToLower(name)] = true
	root, err := os.OpenRoot(r.base)
	if err != nil {
		return File{}, err
	}
	defer root.Close()
	if err := root.Rename(r.spoolPath(spooled.position), filepath.Join(r.dir, name)); err != nil {
		return File{}, err
	}
	file := File{Path: filepath.Join(r.base, r.dir, name), Name: name, MIME: mediaType, Caption: caption, Size: spooled.Size}
	return file, errors.Join(syncDir(root, r.dir), syncDir(root, filepath.Dir(r.dir)))
}

// syncDir makes a name as durable as the database row that will point to it.
func syncDir(root *os.Root, name string) error {
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Discard deletes the run and its files.
func (r *Run) Discard() error {
	root, err := os.OpenRoot(r.base)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(r.dir)
}
