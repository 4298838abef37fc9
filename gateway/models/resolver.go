// Package models turns the name that a caller asks for into the real models to try, in order.
package models

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
)

// Kind is the way that a selector chooses among its members.
type Kind string

// The kinds of selector.
const (
	Shortcut   Kind = "shortcut"   // another name for its one member
	Alloy      Kind = "alloy"      // by weight, or by turns
	Cascade    Kind = "cascade"    // in the order written
	Dispatcher Kind = "dispatcher" // the smallest window first
)

// Entry describes a selector in listings.
type Entry struct {
	ID, Name string
	Kind     Kind
}

type selector struct {
	Entry
	members []member
	window  int // of an alloy
	rotates bool
	turns   atomic.Uint64
}

// Resolver knows the selectors. Any other name is a real model's.
type Resolver struct {
	selectors map[string]*selector
	entries   []Entry
	holders   map[string]string // what has each name, in lower case
	spellings map[string]string // of the names that were claimed, by their lower case
}

// Spelled returns a selector's or a local model's name as the config writes it, and any other
// as it is. Access lists ignore case, so another spelling must not lead somewhere else.
func (r *Resolver) Spelled(name string) string {
	return cmp.Or(r.spellings[strings.ToLower(name)], name)
}

// Entries lists the selectors, shortcuts first.
func (r *Resolver) Entries() []Entry { return r.entries }

// Follow returns the selector or real model at the end of a chain of shortcuts.
func (r *Resolver) Follow(name string) string {
	for s := r.selectors[name]; s != nil && s.Kind == Shortcut && len(s.members) == 1; s = r.selectors[name] {
		name = s.members[0].Model
	}
	return name
}

// IsSelector reports whether name stands for other models.
func (r *Resolver) IsSelector(name string) bool { return r.selectors[name] != nil }

// Plan lists, once each, the real models behind name that fit a request of that many tokens.
func (r *Resolver) Plan(name string, tokens int) (plan []string) {
	r.walk(name, map[string]bool{}, func(s *selector) []member { return s.choose(tokens) }, func(name string, isReal bool) bool {
		if isReal {
			plan = append(plan, name)
		}
		return true
	})
	return plan
}

// Walk visits name and all that it may lead to, once each. It looks behind a selector only if
// visit returns true for it.
func (r *Resolver) Walk(name string, visit func(name string, isReal bool) bool) {
	r.walk(name, map[string]bool{}, func(s *selector) []member { return s.members }, visit)
}

func (r *Resolver) walk(name string, seen map[string]bool, members func(*selector) []member, visit func(string, bool) bool) {
	if seen[name] {
		return
	}
	seen[name] = true
	if s := r.selectors[name]; visit(name, s == nil) && s != nil {
		for _, m := range members(s) {
			r.walk(m.Model, seen, members, visit)
		}
	}
}

// choose orders the members that fit.
func (s *selector) choose(tokens int) []member {
	switch {
	case s.Kind == Shortcut:
		return s.members
	case s.Kind != Alloy:
		return slices.DeleteFunc(slices.Clone(s.members), func(m member) bool { return m.Window < tokens })
	case s.window < tokens:
		return nil
	case s.rotates:
		first := (s.turns.Add(1) - 1) % uint64(len(s.members))
		return slices.Concat(s.members[first:], s.members[:first])
	default:
		return drawByWeight(slices.Clone(s.members))
	}
}

func drawByWeight(members []member) []member {
	total := 0
	for _, m := range members {
		total += m.Weight
	}
	for i := range members {
		drawn := i
		for ticket := rand.IntN(total); ticket >= members[drawn].Weight; drawn++ {
			ticket -= members[drawn].Weight
		}
		members[i], members[drawn] = members[drawn], members[i]
		total -= members[i].Weight
	}
	return members
}

func smallestFirst(a, b member) int {
	return cmp.Or(cmp.Compare(a.Window, b.Window), strings.Compare(a.Model, b.Model))
}
