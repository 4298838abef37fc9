// Package configedit adds agents to a config's text and takes them out again. It marks what it
// adds with comments, and leaves every other byte as it was.
package configedit

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"github.com/calciforge/calciforge/internal/config"
)

const byteOrderMark = "\ufeff"

// statement is a table's header, a key with its value, or a line with neither.
type statement struct {
	text     string // with its line end
	isHeader bool
	key      toml.Key
	value    any
}

// Document is a config being edited.
type Document struct {
	path         string
	prefix, eol  string
	unterminated bool // the last line had no end
	statements   []statement
}

// Parse reads the text of the config at path.
func Parse(path, text string) (*Document, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New(path + " is not UTF-8: save it as that")
	}
	d := &Document{path: path, eol: "\n"}
	if strings.HasPrefix(text, byteOrderMark) {
		d.prefix, text = byteOrderMark, text[len(byteOrderMark):]
	}
	if _, err := config.Parse(path, text); err != nil {
		return nil, err
	}
	if strings.Contains(text, "\r\n") {
		d.eol = "\r\n"
	}
	if d.unterminated = text != "" && !strings.HasSuffix(text, "\n"); d.unterminated {
		text += d.eol
	}
	// In a valid file, a statement is the fewest lines that are valid alone.
	start, end := 0, 0
	for line := range strings.Lines(text) {
		if end += len(line); end-start > len(line) && !strings.ContainsAny(line, `]}"'`) {
			continue
		}
		if next, complete := parseStatement(text[start:end]); complete {
			d.statements, start = append(d.statements, next), end
		}
	}
	if start < len(text) {
		return nil, errors.New(path + " has a form that cannot be edited safely")
	}
	return d, nil
}

func parseStatement(text string) (s statement, complete bool) {
	var values map[string]any
	meta, err := toml.Decode(text, &values)
	s = statement{text: text, isHeader: strings.HasPrefix(strings.TrimSpace(text), "[")}
	if keys := meta.Keys(); err == nil && len(keys) > 0 {
		s.key = slices.MinFunc(keys, func(a, b toml.Key) int { return len(a) - len(b) })
		s.value = values[s.key[0]]
	}
	return s, err == nil
}

// String returns the text as it now is.
func (d *Document) String() string {
	var text strings.Builder
	for _, s := range d.statements {
		text.WriteString(s.text)
	}
	if d.unterminated {
		return d.prefix + strings.TrimSuffix(text.String(), d.eol)
	}
	return d.prefix + text.String()
}

// Config reads the text as it now is.
func (d *Document) Config() (*config.Config, error) {
	return config.Parse(d.path, strings.TrimPrefix(d.String(), d.prefix))
}

// replace puts lines in place of the statements from start up to end.
func (d *Document) replace(start, end int, lines ...string) {
	var statements []statement
	for _, line := range lines {
		s, _ := parseStatement(strings.TrimRight(line, "\r\n") + d.eol) // a bad one fails Config
		statements = append(statements, s)
	}
	d.statements = slices.Replace(d.statements, start, end, statements...)
}

// table locates one [[array]] entry among the statements.
type table struct {
	header  int
	keysEnd int // past its last key
	end     int // past the last key of its last sub-table
}

func (d *Document) tables(array string) (tables []table) {
	inTable, inSubTable := false, false
	for i, s := range d.statements {
		if s.isHeader {
			inSubTable = inTable && s.key[0] == array && len(s.key) > 1
			if inTable = inSubTable; slices.Equal(s.key, toml.Key{array}) {
				tables, inTable = append(tables, table{header: i}), true
			}
		}
		if last := len(tables) - 1; inTable && s.key != nil {
			if tables[last].end = i + 1; !inSubTable {
				tables[last].keysEnd = i + 1
			}
		}
	}
	return tables
}

// index finds a key of a table, or returns -1.
func (d *Document) index(t table, key string) int {
	for i := t.header + 1; i < t.keysEnd; i++ {
		if slices.Equal(d.statements[i].key, toml.Key{key}) {
			return i
		}
	}
	return -1
}

// text returns the text at a table's key, or "".
func (d *Document) text(t table, key string) (value string) {
	if i := d.index(t, key); i >= 0 {
		value, _ = d.statements[i].value.(string)
	}
	return value
}

// find returns the first [[array]] entry whose key has this value, in any case.
func (d *Document) find(array, key, value string) (table, bool) {
	for _, t := range d.tables(array) {
		if strings.EqualFold(d.text(t, key), value) {
			return t, true
		}
	}
	return table{}, false
}

func assignment(key string, value any) string {
	line, _ := toml.Marshal(map[string]any{key: value}) // texts, numbers and lists always encode
	return strings.TrimSpace(string(line))
}
