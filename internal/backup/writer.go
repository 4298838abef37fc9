package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/calciforge/calciforge/sessions"
)

var sqliteMagic = []byte("SQLite format 3\x00")

// writer adds files to an archive. Our own files must all be saved, and links among them are
// followed. Agents' files are not trusted: no link is followed, and none can fail the backup.
type writer struct {
	ctx    context.Context
	tar    *tar.Writer
	notes  io.Writer
	itself fs.FileInfo // the archive, which may lie among what is saved
	buffer []byte
}

func leavesNothing(string) bool { return false }

// addOwnDir takes databases first, so that a file which a snapshot names is not missed.
func (w *writer) addOwnDir(dir, name string, leaves func(string) bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var databases, others []string
	for _, entry := range entries {
		switch base := entry.Name(); {
		case leaves(base) || isJournal(base, databases):
		case isDatabase(filepath.Join(dir, base)):
			databases = append(databases, base)
		default:
			others = append(others, base)
		}
	}
	for _, base := range databases {
		if err := w.addDatabase(filepath.Join(dir, base), name+"/"+base); err != nil {
			return fmt.Errorf("saving the database %s: %w", filepath.Join(dir, base), err)
		}
	}
	for _, base := range others {
		if err := w.addOwn(filepath.Join(dir, base), name+"/"+base); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func isJournal(name string, databases []string) bool {
	cut := strings.LastIndexByte(name, '-')
	return cut > 0 && slices.Contains([]string{"-wal", "-shm", "-journal"}, name[cut:]) && slices.Contains(databases, name[:cut])
}

func isDatabase(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || filepath.Base(filepath.Dir(filepath.Dir(path))) == "artifacts" {
		return false // an agent's attachment is saved as it is
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(sqliteMagic))
	_, err = io.ReadFull(file, start)
	return err == nil && bytes.Equal(start, sqliteMagic)
}

func (w *writer) addDatabase(path, name string) error {
	scratch, err := os.MkdirTemp(filepath.Dir(path), scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	snapshot := filepath.Join(scratch, "snapshot")
	if err := errors.Join(os.WriteFile(snapshot, nil, 0o600), sessions.Snapshot(w.ctx, path, snapshot)); err != nil {
		return err
	}
	return w.addOwn(snapshot, name)
}

func (w *writer) addOwn(path, name string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		if err := w.addHeader(info, name, ""); err != nil {
			return err
		}
		return w.addOwnDir(path, name, leavesNothing)
	case !info.Mode().IsRegular():
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return w.addFile(file, name)
}

func (w *writer) addAgentsDir(dir *os.Root, name string, leaves func(string) bool) error {
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return w.leaveOut(name, err)
	}
	for _, entry := range entries {
		if !leaves(entry.Name()) {
			if err := w.addAgentsEntry(dir, entry.Name(), name+"/"+entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) addAgentsEntry(dir *os.Root, base, name string) error {
	info, err := dir.Lstat(base)
	switch {
	case err != nil:
		return w.leaveOut(name, err)
	case info.Mode().IsRegular():
		file, err := dir.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
		if err != nil {
			return w.leaveOut(name, err)
		}
		return w.addFile(file, name)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := dir.Readlink(base)
		if err != nil {
			return w.leaveOut(name, err)
		}
		return w.addHeader(info, name, target)
	case info.IsDir():
		below, err := dir.OpenRoot(base)
		if err != nil {
			return w.leaveOut(name, err)
		}
		defer below.Close()
		if err := w.addHeader(info, name, ""); err != nil {
			return err
		}
		return w.addAgentsDir(below, name, leavesNothing)
	}
	return nil
}

func (w *writer) leaveOut(name string, cause error) error {
	if !errors.Is(cause, fs.ErrNotExist) {
		fmt.Fprintf(w.notes, "warning: %q is left out: %q\n", name, cause)
	}
	return nil
}

func (w *writer) addHeader(info fs.FileInfo, name, link string) error {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, link
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	default:
		header.Size = info.Size()
	}
	return w.tar.WriteHeader(header)
}

// addFile closes file. One that shrinks meanwhile is padded, since its size is already written.
func (w *writer) addFile(file *os.File, name string) error {
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || os.SameFile(info, w.itself) {
		return err
	}
	if err := w.addHeader(info, name, ""); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(w.tar, io.LimitReader(interruptible{w.ctx, file}, info.Size()), w.buffer)
	if err == nil && copied < info.Size() {
		fmt.Fprintf(w.notes, "warning: %q changed while it was read, so its copy is not whole\n", name)
		_, err = io.CopyN(w.tar, zeros{}, info.Size()-copied)
	}
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
