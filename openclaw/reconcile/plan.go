package reconcile

import (
	"bytes"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/calciforge/calciforge/openclaw/clawjson"
)

// Plan is one run's work on the config. A step states what it wants now, through Set, Own, Add
// and Remove. What an earlier run wanted and this one does not is undone, so no step needs code
// to retract anything.
type Plan struct {
	// Config is for reading. What is changed through it directly is never undone.
	Config *clawjson.Document
	Env    Env
	Dir    string // the data directory
	Log    *slog.Logger

	earlier, claims []claim
}

type claimKind string

const (
	wroteValue  claimKind = "value"
	madeObject  claimKind = "object"
	addedItem   claimKind = "added"
	removedItem claimKind = "removed"
)

// claim is a change that we made, and what it takes to undo it.
type claim struct {
	Kind   claimKind `json:"kind"`
	Path   []string  `json:"path"`
	Item   string    `json:"item,omitempty"`
	Wrote  any       `json:"wrote,omitempty"`
	Before any       `json:"before,omitempty"`
}

func (c claim) sameTarget(other claim) bool {
	return c.Kind == other.Kind && c.Item == other.Item && slices.Equal(c.Path, other.Path)
}

func (p *Plan) find(target claim) (claim, bool) {
	for _, claims := range [][]claim{p.claims, p.earlier} {
		if i := slices.IndexFunc(claims, target.sameTarget); i >= 0 {
			return claims[i], true
		}
	}
	return claim{}, false
}

// record claims a change if this run makes it, or an earlier one did.
func (p *Plan) record(c claim, changesConfig bool) {
	if _, ours := p.find(c); ours || changesConfig {
		c.Path = slices.Clone(c.Path)
		p.claims = append(slices.DeleteFunc(p.claims, c.sameTarget), c)
	}
}

// Ours reports whether path holds a value that we put there, as opposed to the operator's.
func (p *Plan) Ours(path ...string) bool {
	c, found := p.find(claim{Kind: wroteValue, Path: path})
	return found && p.Config.Is(c.Wrote, path...)
}

// Set wants value at path. An object is set key by key, so the operator's other keys in it stay.
// When it is no longer wanted, what was there before comes back, unless it has been edited since.
func (p *Plan) Set(value any, path ...string) {
	value = clawjson.Value(value)
	if object, isObject := value.(clawjson.Object); isObject && len(object) > 0 {
		for key, child := range object {
			p.Set(child, append(slices.Clip(path), key)...)
		}
		return
	}
	c := claim{Kind: wroteValue, Path: path, Wrote: value, Before: p.Config.Get(path...)}
	if earlier, _ := p.find(c); p.Ours(path...) {
		c.Before = earlier.Before
	}
	p.record(c, !p.Config.Is(value, path...))
	p.Config.Set(value, path...)
}

// Default is Set, unless the operator has put a value there.
func (p *Plan) Default(value any, path ...string) {
	if p.Config.Get(path...) == nil || p.Ours(path...) {
		p.Set(value, path...)
	}
}

// Own is Set for an object that is invalid in part, such as a provider. If we made it, it goes
// whole when it is no longer wanted.
func (p *Plan) Own(object clawjson.Object, path ...string) {
	p.record(claim{Kind: madeObject, Path: path}, p.Config.Get(path...) == nil)
	p.Set(object, path...)
}

// Add wants item in the list at path.
func (p *Plan) Add(item string, path ...string) {
	p.record(claim{Kind: addedItem, Path: path, Item: item}, !p.Config.Contains(item, path...))
	p.Config.Add(item, path...)
}

// Join is Add for an allow-list, which restricts nothing until the operator has filled it.
func (p *Plan) Join(item string, path ...string) {
	for _, other := range p.Config.List(path...) {
		name, _ := other.(string)
		if _, ours := p.find(claim{Kind: addedItem, Path: path, Item: name}); !ours {
			p.Add(item, path...)
			return
		}
	}
}

// Remove wants item out of the list at path.
func (p *Plan) Remove(item string, path ...string) {
	p.record(claim{Kind: removedItem, Path: path, Item: item}, p.Config.Contains(item, path...))
	p.Config.Remove(item, path...)
}

// Keep wants what earlier runs wrote at or below path, for a step that cannot tell just now.
func (p *Plan) Keep(path ...string) {
	for _, c := range p.stale() {
		if len(c.Path) >= len(path) && slices.Equal(c.Path[:len(path)], path) {
			p.claims = append(p.claims, c)
		}
	}
}

// EnablePlugin wants a plugin to load: from dir, or from where OpenClaw looks if dir is "".
func (p *Plan) EnablePlugin(id, dir string) {
	p.Set(true, "plugins", "enabled")
	p.Set(true, "plugins", "entries", id, "enabled")
	p.Remove(id, "plugins", "deny")
	p.Join(id, "plugins", "allow")
	if dir != "" {
		p.Add(dir, "plugins", "load", "paths")
	}
}

// stale lists the earlier claims that this run has not renewed.
func (p *Plan) stale() []claim {
	return slices.DeleteFunc(slices.Clone(p.earlier), func(c claim) bool { return slices.ContainsFunc(p.claims, c.sameTarget) })
}

func (p *Plan) undoStale() {
	for _, c := range p.stale() {
		switch intact := p.Config.Is(c.Wrote, c.Path...); {
		case c.Kind == removedItem:
			p.Config.Add(c.Item, c.Path...)
		case c.Kind == addedItem && p.Config.Contains(c.Item, c.Path...):
			if p.Config.Remove(c.Item, c.Path...); len(p.Config.List(c.Path...)) == 0 {
				p.prune(c.Path)
			}
		case c.Kind == wroteValue && intact && c.Before != nil:
			p.Config.Set(c.Before, c.Path...)
		case c.Kind == wroteValue && intact, c.Kind == madeObject:
			p.prune(c.Path)
		}
	}
}

// prune deletes path, and the objects that this leaves empty.
func (p *Plan) prune(path []string) {
	for p.Config.Delete(path...); len(path) > 1; p.Config.Delete(path...) {
		if path = path[:len(path)-1]; !p.Config.Is(clawjson.Object{}, path...) {
			return
		}
	}
}

// AllowTool wants the model to see a tool that its profile may hide. OpenClaw refuses a config
// that has both of the lists.
func (p *Plan) AllowTool(name string) {
	if len(p.Config.List("tools", "allow")) > 0 {
		p.Join(name, "tools", "allow")
	} else {
		p.Add(name, "tools", "alsoAllow")
	}
}

// Install copies a plugin's files to dir, writing only those that differ.
func (p *Plan) Install(files fs.FS, dir string) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(dir, name)
		if entry.IsDir() {
			return os.MkdirAll(target, 0o700)
		}
		content, err := fs.ReadFile(files, name)
		if present, _ := os.ReadFile(target); err != nil || bytes.Equal(present, content) { // a missing one differs
			return err
		}
		return writeFile(target, content)
	})
}
