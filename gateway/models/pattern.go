package models

import (
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
)

// Pattern is a model's name, or the beginning of names followed by *.
type Pattern string

// Exact reports whether the pattern is one name.
func (p Pattern) Exact() bool { return !strings.HasSuffix(string(p), "*") }

// Matches ignores case, as some providers do: a block must hold for them too.
func (p Pattern) Matches(name string) bool {
	prefix, open := strings.CutSuffix(string(p), "*")
	if open && len(name) > len(prefix) {
		name = name[:len(prefix)]
	}
	return strings.EqualFold(name, prefix)
}

// MatchesAny reports whether one of patterns matches name.
func MatchesAny(patterns []Pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Matches(name) })
}

// CheckPatterns reports patterns under key that could never match what was meant.
func CheckPatterns(table *config.Table, key string, patterns ...Pattern) {
	for _, p := range patterns {
		if !ValidName(string(p)) || strings.ContainsAny(strings.TrimSuffix(string(p), "*"), "*,") {
			table.Errorf(key, `holds %q: write one model's name, or a beginning and a final *, such as "openai/*"`, p)
		}
	}
}
