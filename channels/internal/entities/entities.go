// Package entities reads text whose styles come apart from it, as ranges, and writes it as Markdown.
package entities

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/calciforge/calciforge/channels/markup"
)

// Entity marks a range of a text. Its types and fields have the names that Telegram gives them.
type Entity struct {
	Type     string `json:"type"`
	Offset   int    `json:"offset"` // in UTF-16 code units, as is Length
	Length   int    `json:"length"`
	URL      string `json:"url"`
	Language string `json:"language"`
}

// styles writes entities as Markdown. What is not marked stays as it was typed, unescaped.
var styles = map[string]func(e Entity, inner string) string{
	"bold":                  func(_ Entity, inner string) string { return surround("**", inner, "**") },
	"italic":                func(_ Entity, inner string) string { return surround("*", inner, "*") },
	"strikethrough":         func(_ Entity, inner string) string { return surround("~~", inner, "~~") },
	"text_link":             func(e Entity, inner string) string { return surround("[", inner, "]("+e.URL+")") },
	"code":                  func(_ Entity, inner string) string { return markup.Code(inner) },
	"pre":                   func(e Entity, inner string) string { return markup.FenceAs(e.Language, inner) },
	"blockquote":            quoteLines,
	"expandable_blockquote": quoteLines,
}

func quoteLines(_ Entity, inner string) string {
	return "> " + strings.ReplaceAll(strings.TrimSuffix(inner, "\n"), "\n", "\n> ")
}

// surround keeps spaces outside the marks, where Markdown needs them.
func surround(before, text, after string) string {
	core := strings.TrimSpace(text)
	if core == "" {
		return text
	}
	start := len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	return text[:start] + before + core + after + text[start+len(core):]
}

func (e Entity) end() int        { return e.Offset + e.Length }
func (e Entity) isStyle() bool   { return styles[e.Type] != nil }
func (e Entity) isLiteral() bool { return e.Type == "code" || e.Type == "pre" }
func (e Entity) isBlock() bool   { return e.Type == "pre" || strings.HasSuffix(e.Type, "blockquote") }

// depth orders entities that cover the same words.
func (e Entity) depth() int {
	switch {
	case e.isLiteral():
		return 2
	case e.isBlock():
		return 0
	}
	return 1
}

// Text is a message in the UTF-16 code units that its entities count.
type Text struct {
	units    []uint16
	entities []Entity // outermost first
}

// New drops the entities that do not lie within the text.
func New(text string, entities []Entity) *Text {
	t := &Text{units: utf16.Encode([]rune(text))}
	for _, e := range entities {
		if e.Offset >= 0 && e.Length > 0 && e.Length <= len(t.units)-e.Offset {
			t.entities = append(t.entities, e)
		}
	}
	slices.SortStableFunc(t.entities, func(a, b Entity) int {
		return cmp.Or(a.Offset-b.Offset, b.Length-a.Length, a.depth()-b.depth())
	})
	return t
}

// ToMarkdown writes a text with its styles.
func ToMarkdown(text string, entities []Entity) string { return New(text, entities).Markdown() }

func (t *Text) slice(from, to int) string { return string(utf16.Decode(t.units[from:to])) }

// Plain returns the text without its styles.
func (t *Text) Plain() string { return t.slice(0, len(t.units)) }

// HasBlock reports whether there is a code block or a quote.
func (t *Text) HasBlock() bool { return slices.ContainsFunc(t.entities, Entity.isBlock) }

// StartsStyled reports whether the first character has a style.
func (t *Text) StartsStyled() bool {
	return slices.ContainsFunc(t.entities, func(e Entity) bool { return e.Offset == 0 && e.isStyle() })
}

// DropMention removes the first mention of name, with a space beside it.
func (t *Text) DropMention(name string) bool {
	i := slices.IndexFunc(t.entities, func(e Entity) bool {
		return e.Type == "mention" && strings.EqualFold(t.slice(e.Offset, e.end()), name)
	})
	if i < 0 {
		return false
	}
	from, to := t.entities[i].Offset, t.entities[i].end()
	if from > 0 && t.units[from-1] == ' ' {
		from--
	} else {
		for to < len(t.units) && strings.ContainsRune(" ,:", rune(t.units[to])) {
			to++
		}
	}
	t.units = slices.Delete(t.units, from, to)
	moved := func(offset int) int { return offset - min(max(offset-from, 0), to-from) }
	for i, e := range t.entities {
		t.entities[i].Offset, t.entities[i].Length = moved(e.Offset), moved(e.end())-moved(e.Offset)
	}
	return true
}

// Markdown writes the text with its styles.
func (t *Text) Markdown() string { return t.render(0, len(t.units), t.entities) }

// render writes a stretch with the entities that start in it.
func (t *Text) render(from, to int, entities []Entity) string {
	var out strings.Builder
	for len(entities) > 0 {
		e := entities[0]
		if entities = entities[1:]; !e.isStyle() || e.Length == 0 {
			continue
		}
		end, nested := min(e.end(), to), 0
		for nested < len(entities) && entities[nested].Offset < end {
			nested++
		}
		inner := t.slice(e.Offset, end)
		if !e.isLiteral() {
			inner = t.render(e.Offset, end, entities[:nested])
		}
		out.WriteString(t.slice(from, e.Offset))
		if e.isBlock() && out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
			out.WriteString("\n")
		}
		out.WriteString(styles[e.Type](e, inner))
		if e.isBlock() && end < to && t.units[end] != '\n' {
			out.WriteString("\n")
		}
		from, entities = end, entities[nested:]
	}
	return out.String() + t.slice(from, to)
}
