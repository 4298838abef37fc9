package host

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
)

// Step is one part of a plan.
type Step struct {
	Name string // what it does, as an order: "write FILE"
	Diff string // shown before it is done; never a secret
	Do   func(context.Context, *Change) error
}

// Change is a set of changes to a host that are kept or undone together. Each undoing is noted
// before its change is tried, since a lost connection hides whether that happened.
type Change struct {
	host                      *Host
	id                        string
	undo, afterUndo, onCommit []command
}

type command struct {
	script string
	args   []string
}

// Begin starts a change.
func (h *Host) Begin() *Change { return &Change{host: h, id: rand.Text()[:10]} }

// Run runs a script to its end, even if ctx ends meanwhile: an undoing must not overtake it.
func (c *Change) Run(ctx context.Context, script string, args ...string) error {
	return c.run(ctx, nil, script, args...)
}

func (c *Change) run(ctx context.Context, input []byte, script string, args ...string) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	_, err := c.host.run(context.WithoutCancel(ctx), input, script, args)
	return err
}

// OnRollback notes a script that undoes the next change. The last noted runs first.
func (c *Change) OnRollback(script string, args ...string) {
	c.undo = append(c.undo, command{script, args})
}

// AfterRollback notes a script to run once all files are back.
func (c *Change) AfterRollback(script string, args ...string) {
	c.afterUndo = append(c.afterUndo, command{script, args})
}

// OnCommit notes a script that tidies up once the change is certain.
func (c *Change) OnCommit(script string, args ...string) {
	c.onCommit = append(c.onCommit, command{script, args})
}

// Commit keeps the change.
func (c *Change) Commit(ctx context.Context) error { return c.finish(ctx, c.onCommit) }

// Rollback puts back all that it can, even after ctx has ended.
func (c *Change) Rollback(ctx context.Context) error {
	slices.Reverse(c.undo)
	return c.finish(ctx, slices.Concat(c.undo, c.afterUndo))
}

func (c *Change) finish(ctx context.Context, commands []command) error {
	if c.undo, c.afterUndo, c.onCommit = nil, nil, nil; len(commands) == 0 {
		return nil
	}
	// As one script, which goes on to its end even if the connection does not.
	script, args := "trap '' HUP PIPE; status=0\n", []string{}
	for _, command := range commands {
		script += "(set --"
		for _, arg := range command.args {
			args = append(args, arg)
			script += fmt.Sprintf(` "${%d}"`, len(args))
		}
		script += "\n" + command.script + "\n); [ $? = 0 ] || status=1\n"
	}
	for attempt := 1; ; attempt++ {
		if err := c.Run(context.WithoutCancel(ctx), script+"exit $status", args...); err == nil || attempt == 3 {
			return err
		}
		time.Sleep(time.Duration(attempt) * time.Second)
	}
}

const (
	// These take the file, the name it is kept under, and the digest that the plan saw.
	unchanged = functions + `[ "$(digest "$1")" = "$3" ] || fail "$1 was changed meanwhile: run this again"` + "\n"
	write     = unchanged + `mkdir -p "$(dirname "$1")"
[ ! -e "$1" ] || cp -p "$1" "$2.new"
[ ! -e "$2.new" ] || chmod 600 "$2.new"
cat >"$2.new"
[ "$(digest "$2.new")" = "$4" ] || fail "$1 did not arrive whole"
chmod "$5" "$2.new"
if [ -e "$1" ]; then ln "$1" "$2" 2>/dev/null || { cp -p "$1" "$2.made"; mv "$2.made" "$2"; }; fi
mv -f "$2.new" "$1"`
	restore = functions + `rm -f "$2.new" "$2.made"
if [ "$2" -ef "$1" ]; then rm -f "$2"
elif [ -e "$2" ]; then mv -f "$2" "$1"
elif [ -z "$3" ] && [ "$(digest "$1")" = "$4" ]; then rm -f "$1"; fi`

	// RemoveEmpty is a script that removes those of its arguments that are empty directories.
	RemoveEmpty = `for dir; do rmdir "$dir" 2>/dev/null || :; done`
)

// keep returns the name under which the old file waits until the change is certain.
func (c *Change) keep(old File, newDigest string) string {
	kept := filepath.Join(filepath.Dir(old.Path), "."+filepath.Base(old.Path)+".calciforge-"+c.id)
	if missing := old.Missing(); len(missing) > 1 {
		c.OnRollback(RemoveEmpty, missing[1:]...)
	}
	c.OnRollback(restore, old.Path, kept, old.Digest, newDigest)
	c.OnCommit(`rm -f "$1"`, kept)
	return kept
}

// Write plans to replace a file in one move, keeping its owner. It is no step if nothing differs.
func Write(old File, content []byte, mode fs.FileMode) []Step {
	if old.Holds(content) && old.Mode == mode {
		return nil
	}
	return []Step{{Name: "write " + old.Path, Do: func(ctx context.Context, c *Change) error {
		sum := digest(content)
		return c.run(ctx, append([]byte{}, content...), write, old.Path, c.keep(old, sum), old.Digest, sum, strconv.FormatUint(uint64(mode), 8))
	}}}
}

// Edit is Write with a diff. That shows the lines that differ and no others, which may hold secrets.
func Edit(old File, text string, mode fs.FileMode) []Step {
	steps := Write(old, []byte(text), mode)
	for i := range steps {
		before, after := endLastLine(old.Text), endLastLine(text)
		diff, _ := udiff.ToUnified("old", "new", before, udiff.Lines(before, after), 0) // the edits are its own
		steps[i].Diff = strings.TrimPrefix(diff, "--- old\n+++ new\n")
	}
	return steps
}

// endLastLine keeps a last line out of a diff when all that changes is that more follow it.
func endLastLine(text string) string {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// Remove plans to remove a file, if there is one.
func Remove(old File) []Step {
	if !old.Exists() {
		return nil
	}
	return []Step{{Name: "remove " + old.Path, Do: func(ctx context.Context, c *Change) error {
		return c.Run(ctx, unchanged+`mv "$1" "$2"`, old.Path, c.keep(old, ""), old.Digest)
	}}}
}

// Backup plans a checked copy of a file, if there is one, as FILE.bak.<milliseconds>.
func Backup(old File) []Step {
	if !old.Exists() {
		return nil
	}
	backup := File{Path: fmt.Sprintf("%s.bak.%d", old.Path, time.Now().UnixMilli()), nearestDir: filepath.Dir(old.Path)}
	steps := Write(backup, []byte(old.Text), 0o600)
	steps[0].Name = "back up " + old.Path + " as " + filepath.Base(backup.Path)
	return steps
}

// Apply does the steps in order, telling progress of each, and stops at the first that fails.
func (c *Change) Apply(ctx context.Context, steps []Step, progress func(step string)) error {
	for _, step := range steps {
		progress(step.Name)
		if err := step.Do(ctx, c); err != nil {
			return fmt.Errorf("could not %s: %w", step.Name, err)
		}
	}
	return nil
}

// IsEmpty reports whether there is nothing to undo.
func (c *Change) IsEmpty() bool { return len(c.undo)+len(c.afterUndo) == 0 }
