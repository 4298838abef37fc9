package models

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/suggest"
)

// MaxName bounds a model's name, in bytes.
const MaxName = 256

type file struct {
	Shortcuts   []shortcutTable `toml:"model_shortcuts"`
	Alloys      []alloyTable    `toml:"alloys"`
	Cascades    []listTable     `toml:"cascades"`
	Dispatchers []listTable     `toml:"dispatchers"`
}

type shortcutTable struct {
	*config.Table
	Alias string `toml:"alias"` // the new name
	Model string `toml:"model"` // any model, selector or other shortcut
}

type alloyTable struct {
	*config.Table
	ID               string   `toml:"id"`                 // the name that callers ask for
	Name             string   `toml:"name"`               // shown in listings; default the id
	Strategy         string   `toml:"strategy"`           // "weighted" or "round_robin"
	MinContextWindow int      `toml:"min_context_window"` // the largest request; default the smallest member's window
	Members          []member `toml:"constituents"`       // two or more
}

type listTable struct {
	*config.Table
	ID      string   `toml:"id"`     // the name that callers ask for
	Name    string   `toml:"name"`   // shown in listings; default the id
	Members []member `toml:"models"` // one or more
}

type member struct {
	*config.Table
	Model  string `toml:"model"`          // any model, selector or shortcut
	Window int    `toml:"context_window"` // in tokens
	Weight int    `toml:"weight"`         // its share of a weighted alloy; default 1
}

func (m *member) Defaults() { m.Weight = 1 }

// Load reads the shortcuts and selectors of cfg, and reports what is wrong with them there.
func Load(cfg *config.Config) *Resolver {
	var tables file
	cfg.Decode(&tables)
	r := &Resolver{selectors: map[string]*selector{}, holders: map[string]string{}, spellings: map[string]string{}}
	for name, id := range cfg.AgentNames() {
		r.holders[name] = `the agent "` + id + `"`
	}
	for _, t := range tables.Shortcuts {
		t.Require("alias", "model")
		r.add(t.Table, "alias", &selector{Entry: Entry{ID: t.Alias, Kind: Shortcut}, members: []member{{Table: t.Table, Model: t.Model}}})
	}
	for _, t := range tables.Alloys {
		r.add(t.Table, "id", t.selector())
	}
	for _, t := range tables.Cascades {
		r.add(t.Table, "id", t.selector(Cascade))
	}
	for _, t := range tables.Dispatchers {
		r.add(t.Table, "id", t.selector(Dispatcher))
	}
	r.breakCycles()
	return r
}

func (t alloyTable) selector() *selector {
	t.Require("id", "strategy")
	if t.Strategy != "weighted" && t.Strategy != "round_robin" {
		t.Errorf("strategy", `must be "weighted" or "round_robin", not %q`, t.Strategy)
	}
	s := &selector{Entry: Entry{t.ID, t.Name, Alloy}, members: checked(t.Members), rotates: t.Strategy == "round_robin"}
	if len(s.members) < 2 {
		t.Errorf("constituents", "must list two or more { model, context_window } entries")
		return s
	}
	s.window = slices.MinFunc(s.members, smallestFirst).Window
	if t.Has("min_context_window") {
		if t.MinContextWindow < 1 || t.MinContextWindow > s.window {
			t.Errorf("min_context_window", "must be from 1 to %d, the smallest member's window", s.window)
		}
		s.window = t.MinContextWindow
	}
	return s
}

func (t listTable) selector(kind Kind) *selector {
	t.Require("id")
	if len(t.Members) == 0 {
		t.Errorf("models", "must list one or more { model, context_window } entries")
	}
	for _, m := range t.Members {
		m.Inert("weight")
	}
	if kind == Dispatcher {
		slices.SortFunc(t.Members, smallestFirst)
	}
	return &selector{Entry: Entry{t.ID, t.Name, kind}, members: checked(t.Members)}
}

func checked(members []member) []member {
	for _, m := range members {
		m.Require("model", "context_window")
		if m.Window < 1 {
			m.Errorf("context_window", "must be the model's size in tokens, not %d", m.Window)
		}
		if m.Weight < 1 || m.Weight > 1_000_000 {
			m.Errorf("weight", "must be from 1 to 1000000, not %d", m.Weight)
		}
	}
	return members
}

func (r *Resolver) add(table *config.Table, key string, s *selector) {
	if r.Claim(table, key, s.ID, "the "+string(s.Kind)) {
		r.selectors[s.ID] = s
		r.entries = append(r.entries, s.Entry)
	}
}

// Claim reserves the name that key holds for what, or reports who has it. Chat commands
// ignore case, so names must differ by more than that.
func (r *Resolver) Claim(table *config.Table, key, name, what string) bool {
	if !ValidName(name) || strings.ContainsFunc(name, unicode.IsSpace) {
		table.Errorf(key, "must be one word of at most %d bytes, not %q", MaxName, name)
		return false
	}
	if holder, taken := r.holders[strings.ToLower(name)]; taken {
		table.Errorf(key, "holds %q, which already names %s: choose another", name, holder)
		return false
	}
	r.holders[strings.ToLower(name)] = what + ` "` + name + `"`
	r.spellings[strings.ToLower(name)] = name
	return true
}

// ValidName reports whether name can be a model's.
func ValidName(name string) bool {
	return name != "" && len(name) <= MaxName && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

// breakCycles reports each member that leads back to its selector, and removes it.
func (r *Resolver) breakCycles() {
	cleared := map[string]bool{}
	var visit func(path []string)
	visit = func(path []string) {
		name := path[len(path)-1]
		s := r.selectors[name]
		if s == nil || cleared[name] {
			return
		}
		s.members = slices.DeleteFunc(s.members, func(m member) bool {
			next := append(slices.Clip(path), m.Model)
			start := slices.Index(path, m.Model)
			if start >= 0 {
				m.Errorf("model", "makes a cycle (%s): name a real model instead", strings.Join(next[start:], " -> "))
			} else {
				visit(next)
			}
			return start >= 0
		})
		cleared[name] = true
	}
	for _, entry := range r.entries {
		visit([]string{entry.ID})
	}
}

// CheckServed reports the members that lead to no provider. A shortcut may be meant for an
// agent that has its own, so it only warns.
func (r *Resolver) CheckServed(served func(model string) bool) {
	const message = "names %q, which no provider serves: add it to the models of a [[proxy.providers]] entry%s"
	names := slices.Sorted(maps.Keys(r.selectors))
	for _, entry := range r.entries {
		for _, m := range r.selectors[entry.ID].members {
			switch {
			case r.selectors[m.Model] != nil || served(m.Model):
			case entry.Kind == Shortcut:
				m.Warnf("model", message, m.Model, suggest.Hint(m.Model, names))
			default:
				m.Errorf("model", message, m.Model, suggest.Hint(m.Model, names))
			}
		}
	}
}
