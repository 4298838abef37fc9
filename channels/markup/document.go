package markup

import (
	"slices"
	"sort"
	"strings"
)

type style int

const (
	bold style = iota
	italic
	struck
	code
	link // its argument is the URL
	quote
	block
	sourceBlock // its argument is the language
)

// span is one use of a style.
type span struct {
	style    style
	argument string
	fence    *tag // the lines around a block, as they were written
}

func hasStyle(spans []*span, s style) bool {
	return slices.ContainsFunc(spans, func(open *span) bool { return open.style == s })
}

// run is a stretch of text, from the end of the run before it, with its spans outermost first.
type run struct {
	start, end int
	spans      []*span
}

func (r run) inBlock() bool { return len(r.spans) > 0 && r.spans[len(r.spans)-1].style >= block }

// document is the text that a reader sees, apart from its styles, so that it can be cut anywhere.
type document struct {
	text string
	runs []run
}

func (d *document) runAt(offset int) int {
	return sort.Search(len(d.runs), func(i int) bool { return d.runs[i].end > offset })
}

func literal(text string) *document { return &document{text: text, runs: []run{{end: len(text)}}} }

type builder struct {
	text strings.Builder
	runs []run
}

func (b *builder) add(text string, spans []*span) {
	if text == "" {
		return
	}
	start := b.text.Len()
	b.text.WriteString(text)
	if last := len(b.runs) - 1; last >= 0 && slices.Equal(b.runs[last].spans, spans) {
		b.runs[last].end = b.text.Len()
		return
	}
	b.runs = append(b.runs, run{start: start, end: b.text.Len(), spans: spans})
}

func (b *builder) document() *document { return &document{text: b.text.String(), runs: b.runs} }

// maxFenceLine is the longest opening line that is worth repeating in every part.
const maxFenceLine = 80

// findFences keeps Markdown as it is, but knows its code fences, so that a cut can reopen them.
func findFences(markdown string) *document {
	var b builder
	var opening, marker string
	start, offset := 0, 0
	flush := func(end int, closing string) {
		if body := markdown[start:end]; isBlank(body) {
			b.add(opening+body+closing, nil)
		} else {
			fence := tag{opening, "\n" + closing}
			b.add(strings.TrimSuffix(body, "\n"), []*span{{style: block, fence: &fence}})
		}
	}
	for line := range strings.Lines(markdown) {
		found, rest := cutFence(line)
		switch {
		case marker == "" && found != "" && len(line) <= maxFenceLine && !strings.Contains(rest, "`"):
			b.add(markdown[start:offset], nil)
			opening, marker, start = line, found, offset+len(line)
		case marker != "" && strings.HasPrefix(found, marker) && rest == "":
			closing := strings.TrimSuffix(line, "\n")
			flush(offset, closing)
			marker, start = "", offset+len(closing)
		}
		offset += len(line)
	}
	if marker != "" {
		flush(offset, marker)
	} else {
		b.add(markdown[start:], nil)
	}
	return b.document()
}

func cutFence(line string) (marker, rest string) {
	line = strings.TrimSpace(line)
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return "", line
	}
	rest = strings.TrimLeft(line, line[:1])
	return line[:len(line)-len(rest)], rest
}
