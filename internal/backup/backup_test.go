package backup_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/backup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func newDirs(t *testing.T) config.Dirs {
	dirs := config.Dirs{Home: t.TempDir(), Data: t.TempDir()}
	check.Must(t, os.MkdirAll(dirs.State(), 0o700), os.MkdirAll(dirs.Workspaces(), 0o700))
	return dirs
}

func save(t *testing.T, dirs config.Dirs, workspaces bool) []byte {
	path := filepath.Join(dirs.Workspaces(), "archive") // it must not swallow itself
	check.Must(t, backup.SaveFile(t.Context(), backup.Options{Setup: app.Setup{Dirs: dirs}, Workspaces: workspaces, Notes: io.Discard}, path))
	archive, err := os.ReadFile(path)
	check.Must(t, err, os.Remove(path))
	return archive
}

// contents describes each file and link under dir.
func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	check.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if name := strings.TrimPrefix(path, dir); err != nil {
			return err
		} else if info.Mode().IsRegular() && !strings.HasSuffix(name, ".lock") {
			content, _ := os.ReadFile(path)
			found[name] = info.Mode().String() + string(content)
		} else if target, err := os.Readlink(path); err == nil {
			found[name] = "link to " + target
		}
		return nil
	}))
	return found
}

func TestWorkspacesComeBackAsTheyWere(t *testing.T) {
	dirs, secret := newDirs(t), filepath.Join(t.TempDir(), "secret")
	deep := filepath.Join(dirs.Workspaces(), "owner", strings.Repeat("long", 60), "two\nlines é")
	check.Must(t, os.MkdirAll(deep, 0o700), os.WriteFile(secret, []byte("not for the archive"), 0o600),
		os.WriteFile(filepath.Join(deep, "run"), []byte("#!/bin/sh"), 0o700), os.WriteFile(filepath.Join(deep, "empty"), nil, 0o400),
		os.WriteFile(filepath.Join(deep, "own.db"), []byte("SQLite format 3\x00 and no more"), 0o600),
		os.Symlink(secret, filepath.Join(deep, "link")), os.Symlink("..", filepath.Join(deep, "loop")), syscall.Mkfifo(filepath.Join(deep, "pipe"), 0o600))

	fresh := newDirs(t)
	check.Must(t, backup.Restore(t.Context(), fresh, bytes.NewReader(save(t, dirs, true)), io.Discard))
	want := contents(t, dirs.Data)
	if got := contents(t, fresh.Data); len(want) != 5 || !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	check.Must(t, backup.Restore(t.Context(), fresh, bytes.NewReader(save(t, newDirs(t), false)), io.Discard))
	if got := contents(t, fresh.Data); !maps.Equal(got, want) {
		t.Errorf("a backup without workspaces left %q", got)
	}
}

func TestADamagedArchiveChangesNothing(t *testing.T) {
	dirs := newDirs(t)
	token := filepath.Join(dirs.Home, "token")
	check.Must(t, os.WriteFile(token, bytes.Repeat([]byte("old "), 500), 0o600))
	archive := save(t, dirs, true)
	check.Must(t, os.WriteFile(token, []byte("new"), 0o600))
	want := contents(t, dirs.Home)
	rapid.Check(t, func(r *rapid.T) {
		cut := archive[:rapid.IntRange(0, len(archive)-1).Draw(r, "length")]
		if err := backup.Restore(t.Context(), dirs, bytes.NewReader(cut), io.Discard); err == nil || !maps.Equal(contents(t, dirs.Home), want) {
			r.Fatalf("got %v, and left %q", err, contents(t, dirs.Home))
		}
	})
	archive[len(archive)-6] ^= 1
	if err := backup.Restore(t.Context(), dirs, bytes.NewReader(archive), io.Discard); !errors.Is(err, gzip.ErrChecksum) {
		t.Errorf("a wrong checksum gave %v", err)
	}
}

func TestForeignArchivesAreRefused(t *testing.T) {
	const manifest = `manifest.json={"format":1,"workspaces":true}`
	elsewhere := t.TempDir()
	for want, entries := range map[string][]string{
		"not an archive that":   {"notes=text"},
		"a newer calciforge":    {`manifest.json={"format":2}`},
		`holds "home/../../x"`:  {manifest, "home/../../x=text"},
		`holds "home/link"`:     {manifest, "home/link>" + elsewhere},
		"escapes":               {manifest, "workspaces/link>" + elsewhere, "workspaces/link/x=text"},
		"opening the database ": {manifest, "state/calciforge.db=" + strings.Repeat("rubbish", 200)},
	} {
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		w := tar.NewWriter(zipped)
		for _, entry := range entries {
			if name, target, isLink := strings.Cut(entry, ">"); isLink {
				check.Must(t, w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
				continue
			}
			name, content, _ := strings.Cut(entry, "=")
			check.Must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}))
			_, _ = io.WriteString(w, content)
		}
		check.Must(t, w.Close(), zipped.Close())
		dirs := newDirs(t)
		err := backup.Restore(t.Context(), dirs, &archive, io.Discard)
		if left := len(contents(t, dirs.Home)) + len(contents(t, dirs.Data)) + len(contents(t, elsewhere)); err == nil || !strings.Contains(err.Error(), want) || left > 0 {
			t.Errorf("want %q, got %v and %d files", want, err, left)
		}
	}
}
