package artifacts_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	check.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check.Must(t, os.WriteFile(path, []byte(content), 0o600))
}

func glob(parts ...string) []string {
	matches, _ := filepath.Glob(filepath.Join(parts...))
	return matches
}

// contents lists files as name=content.
func contents(t *testing.T, files []artifacts.File) (list []string) {
	t.Helper()
	for _, file := range files {
		content, err := os.ReadFile(file.Path)
		check.Must(t, err)
		list = append(list, file.Name+"="+string(content))
	}
	return list
}

func nothingOwed(context.Context) ([]artifacts.File, error) { return nil, nil }

func TestClashingNamesKeepEveryFile(t *testing.T) {
	run := artifacts.In(t.TempDir(), "in/1", artifacts.TurnLimits)
	var files []artifacts.File
	for i, name := range []string{"a.txt", "A.TXT", "dir/a.txt", "a-2.txt", ".1"} {
		file, err := run.Add(name, "", "", strings.NewReader(fmt.Sprint(i)))
		check.Must(t, err)
		files = append(files, file)
	}
	if got, want := contents(t, files), []string{"a.txt=0", "A-2.TXT=1", "a-3.txt=2", "a-2-2.txt=3", "1=4"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFileThatIsNotTakenLeavesNothing(t *testing.T) {
	for want, c := range map[string]struct {
		limits  artifacts.Limits
		content io.Reader
	}{
		"larger than 25 MiB": {artifacts.TurnLimits, bytes.NewReader(make([]byte, artifacts.MaxFileSize+1))},
		"more than 1 MiB":    {artifacts.Limits{Files: 2, Total: 1 << 20}, bytes.NewReader(make([]byte, 1<<20))},
		"more than 1 files":  {artifacts.Limits{Files: 1, Total: 9}, strings.NewReader("x")},
		"download broke":     {artifacts.TurnLimits, iotest.ErrReader(errors.New("download broke"))},
	} {
		base := t.TempDir()
		run := artifacts.In(base, "run", c.limits)
		_, err := run.Add("first", "", "", strings.NewReader("x"))
		check.Must(t, err)
		if _, err := run.Add("second", "", "", c.content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if left := glob(base, "run", "*"); len(left) != 1 {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestARunFollowsNoLinkOutOfItsBase(t *testing.T) {
	base, outside := t.TempDir(), t.TempDir()
	check.Must(t, os.Symlink(outside, filepath.Join(base, "in")))
	_, err := artifacts.In(base, "in/1", artifacts.TurnLimits).Add("a", "", "", strings.NewReader("x"))
	if written := glob(outside, "*"); err == nil || len(written) > 0 {
		t.Errorf("got %v, and wrote %v", err, written)
	}
}

func TestANewRunPrunesOldRunsThatNobodyWaitsFor(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{"old": 25 * time.Hour, "owed": 25 * time.Hour, "recent": 23 * time.Hour} {
		write(t, filepath.Join(dir, name, "file"), "x")
		check.Must(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
	}
	unsure := artifacts.NewStore(dir, func(context.Context) ([]artifacts.File, error) { return nil, errors.New("busy") })
	if _, err := unsure.NewRun(t.Context(), artifacts.TurnLimits); err == nil || len(glob(dir, "*")) != 3 {
		t.Fatalf("not knowing what is owed gave %v and left %v", err, glob(dir, "*"))
	}
	store := artifacts.NewStore(dir, func(context.Context) ([]artifacts.File, error) {
		return []artifacts.File{{Path: filepath.Join(dir, "owed", "file")}}, nil
	})
	_, err := store.NewRun(t.Context(), artifacts.TurnLimits)
	check.Must(t, err)
	if got, want := glob(dir, "*"), []string{filepath.Join(dir, "owed"), filepath.Join(dir, "recent")}; !slices.Equal(got, want) {
		t.Errorf("left %v, want %v", got, want)
	}
}

func TestCollectMovesFilesOnceInNameOrder(t *testing.T) {
	store, workspace := artifacts.NewStore(t.TempDir(), nothingOwed), t.TempDir()
	out := filepath.Join(workspace, "out")
	if files, err := store.Collect(t.Context(), workspace, "out"); files != nil || err != nil {
		t.Fatalf("with no directory, got %v, %v", files, err)
	}
	write(t, filepath.Join(out, "b.txt"), "top")
	write(t, filepath.Join(out, "a", "b.txt"), "nested")
	check.Must(t, os.Symlink("b.txt", filepath.Join(out, "link.txt")))
	check.Must(t, syscall.Mkfifo(filepath.Join(out, "pipe"), 0o600))

	files, err := store.Collect(t.Context(), workspace, "out")
	check.Must(t, err)
	if got, want := contents(t, files), []string{"b.txt=nested", "b-2.txt=top", "link.txt=top"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if left, err := os.ReadDir(out); len(left) > 0 || err != nil {
		t.Errorf("the directory should stay, empty: %v, %v", left, err)
	}
}

func TestCollectSetsRefusedFilesAside(t *testing.T) {
	private := filepath.Join(t.TempDir(), "token")
	write(t, private, "private")
	for name, c := range map[string]struct {
		arrange func(out string) error
		want    string
	}{
		"a link that escapes": {func(out string) error { return os.Symlink(private, out+"/token") }, "leads outside"},
		"a link that climbs":  {func(out string) error { return os.Symlink("../project/main.go", out+"/up") }, "leads outside"},
		"too many files": {func(out string) error {
			for i := range artifacts.TurnLimits.Files {
				write(t, fmt.Sprint(out, "/", i), "x")
			}
			return nil
		}, "more than 16 files"},
		"the directory links outside": {func(out string) error {
			return errors.Join(os.Rename(out, out+"-moved"), os.Symlink(filepath.Dir(private), out))
		}, "replaced by a link"},
		"the directory links to other work": {func(out string) error {
			return errors.Join(os.Rename(out, out+"-moved"), os.Symlink("project", out))
		}, "replaced by a link"},
	} {
		t.Run(name, func(t *testing.T) {
			state, workspace := t.TempDir(), t.TempDir()
			store := artifacts.NewStore(state, nothingOwed)
			write(t, filepath.Join(workspace, "out", "good.txt"), "good")
			write(t, filepath.Join(workspace, "project", "main.go"), "work")
			check.Must(t, c.arrange(filepath.Join(workspace, "out")))

			files, err := store.Collect(t.Context(), workspace, "out")
			if refused, _ := errors.AsType[artifacts.RefusedError](err); files != nil || !strings.Contains(string(refused), c.want) {
				t.Errorf("got %v, %v; want a refusal with %q", files, err, c.want)
			}
			if len(glob(workspace, "*", "good.txt")) != 1 || len(glob(workspace, "project", "*")) != 1 || len(glob(state, "*")) != 0 {
				t.Errorf("left %v, and stored %v", glob(workspace, "*", "*"), glob(state, "*"))
			}
			if files, err := store.Collect(t.Context(), workspace, "out"); files != nil || err != nil {
				t.Errorf("the next turn got %v, %v", files, err)
			}
		})
	}
}
