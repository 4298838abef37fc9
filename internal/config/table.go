package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/suggest"
)

// Table is one TOML table. Each package decodes the keys that it owns and reports what is
// wrong with them here, so that a person sees all problems at once. Keys that nobody
// decoded are reported as unknown by Config.Problems.
//
// A decoded struct that embeds *Table is given the table that it came from.
type Table struct {
	file     *Config
	path     string // dotted, as in a TOML header
	label    string // how a person finds the table
	values   map[string]any
	claimed  map[string]bool
	failed   map[string]bool
	children map[string][]*Table
	resolved []string // the secrets that its values led to
}

func (c *Config) newTable(path, label string, values map[string]any) *Table {
	table := &Table{
		file: c, path: path, label: label, values: values,
		claimed: map[string]bool{}, failed: map[string]bool{}, children: map[string][]*Table{},
	}
	c.tables = append(c.tables, table)
	return table
}

// Has reports whether the person wrote key.
func (t *Table) Has(key string) bool {
	_, ok := t.values[key]
	return ok
}

// Errorf records a problem with key that stops the program. Say what to do about it.
// Only the first error of a key is kept, since later ones follow from it.
func (t *Table) Errorf(key, format string, args ...any) {
	t.claimed[key] = true
	if !t.failed[key] {
		t.failed[key] = true
		t.report(key, false, format, args...)
	}
}

// Warnf records a problem with key that does not stop the program.
func (t *Table) Warnf(key, format string, args ...any) { t.report(key, true, format, args...) }

// Require records an error for each of keys that is missing or empty.
func (t *Table) Require(keys ...string) {
	for _, key := range keys {
		if value, ok := t.values[key]; !ok || value == "" {
			t.Errorf(key, "is required: add %s = ... to this table", key)
		}
	}
}

// Inert accepts keys that have no effect, and warns of those that are present.
func (t *Table) Inert(keys ...string) {
	for _, key := range keys {
		t.claimed[key] = true
		if t.Has(key) {
			t.Warnf(key, "has no effect here: remove it")
		}
	}
}

// Abandon silences unknown-key warnings for a table that an error has made unreadable.
func (t *Table) Abandon() {
	for key := range t.values {
		t.claimed[key] = true
	}
}

func (t *Table) report(key string, warning bool, format string, args ...any) {
	t.file.problems = append(t.file.problems, t.problem(key, warning, fmt.Sprintf(format, args...)))
}

func (t *Table) problem(key string, warning bool, message string) Problem {
	return Problem{File: t.file.Path, Table: t.label, Key: key, Message: message, Warning: warning}
}

func (t *Table) unknownKeys() (problems []Problem) {
	known := slices.Sorted(maps.Keys(t.claimed))
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if !t.claimed[key] {
			problems = append(problems, t.problem(key, true, "is not a known key, and is ignored"+suggest.Hint(key, known)))
		}
	}
	return problems
}

// subtables returns the tables under key, the same ones to every package that asks.
func (t *Table) subtables(key string, values []map[string]any, isList bool) []*Table {
	if tables, ok := t.children[key]; ok {
		return tables
	}
	path := strings.TrimPrefix(t.path+"."+key, ".")
	for i, value := range values {
		label := "[" + path + "]"
		if isList {
			label = "[" + label + "] " + entryName(value, i)
		}
		if strings.HasPrefix(t.label, "[[") {
			label = t.label + ", " + label
		}
		t.children[key] = append(t.children[key], t.file.newTable(path, label, value))
	}
	return t.children[key]
}

func entryName(values map[string]any, index int) string {
	for _, key := range []string{"id", "identity", "alias", "kind"} {
		if name, ok := values[key].(string); ok && name != "" {
			return fmt.Sprintf("%q", name)
		}
	}
	return fmt.Sprintf("number %d", index+1)
}

// Problem is something wrong in a config file.
type Problem struct {
	File, Table, Key, Message string
	Warning                   bool
}

func (p Problem) String() string {
	if p.Table == "" {
		return fmt.Sprintf("%s: %s %s", p.File, p.Key, p.Message)
	}
	return fmt.Sprintf("%s: %s: %s %s", p.File, p.Table, p.Key, p.Message)
}
