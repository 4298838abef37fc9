package backup

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxManifest = 1 << 20

var errNotBackup = errors.New("this is not an archive that `calciforge backup` made")

// archive is a backup that has been read as far as its manifest.
type archive struct {
	manifest manifest
	zipped   *gzip.Reader
	tar      *tar.Reader
}

func openArchive(in io.Reader) (*archive, error) {
	zipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotBackup, err)
	}
	a := &archive{zipped: zipped, tar: tar.NewReader(zipped)}
	header, err := a.tar.Next()
	if err != nil || header.Name != manifestName || json.NewDecoder(io.LimitReader(a.tar, maxManifest)).Decode(&a.manifest) != nil || a.manifest.Format < 1 {
		return nil, errNotBackup
	}
	if a.manifest.Format > format {
		return nil, fmt.Errorf("a newer calciforge (%q) made this backup: upgrade to restore it", a.manifest.Version)
	}
	return a, nil
}

// unpack writes each entry under its area's root, which no name or link can leave.
func (a *archive) unpack(roots map[string]*os.Root) error {
	for {
		header, err := a.tar.Next()
		if errors.Is(err, io.EOF) {
			if _, err = io.Copy(io.Discard, a.zipped); err == nil { // the checksum is at the end
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("the archive is damaged or cut short: %w", err)
		}
		area, name, _ := strings.Cut(header.Name, "/")
		if roots[area] == nil || !filepath.IsLocal(name) || header.Typeflag == tar.TypeSymlink && area != workspaces {
			return fmt.Errorf("%w: it holds %q", errNotBackup, header.Name)
		}
		if err := a.unpackEntry(roots[area], filepath.Clean(name), header, area != workspaces); errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the archive is damaged or cut short: %w", err)
		} else if err != nil {
			return fmt.Errorf("unpacking %q: %w", header.Name, err)
		}
	}
}

// unpackEntry syncs only if durable, since workspaces may hold a great many files.
func (a *archive) unpackEntry(root *os.Root, name string, header *tar.Header, durable bool) error {
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, mode|0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		if _, err = io.Copy(file, a.tar); err == nil && durable {
			err = file.Sync()
		}
		return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return errNotBackup
}
