package markup

import (
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

type splitter struct {
	doc         *document
	rich, plain dialect
	limit       int
}

func split(doc *document, rich, plain dialect, target Target) (parts []Part) {
	s := splitter{doc: doc, rich: rich, plain: plain, limit: target.MaxLength}
	if s.limit <= 0 {
		part, _ := s.part(0, len(doc.text))
		return []Part{part}
	}
	for from := 0; from < len(doc.text); {
		part, next := s.take(from)
		if !isBlank(doc.text[from:next]) {
			parts = append(parts, part)
		}
		from = next
	}
	return parts
}

// take makes the next part. What markup adds shows only once it is written, so take starts
// with all the text that could fit, and shrinks that by as much as the result is over.
func (s splitter) take(from int) (part Part, next int) {
	text := s.doc.text
	for room := prefixOf(text[from:], s.limit); room > 0; {
		if next = s.cut(from, from+room); next == from {
			break
		}
		part, spans := s.part(from, next)
		load := float64(max(Length(part.Text), Length(part.Plain))) / float64(s.limit)
		if s.rich.maxSpans > 0 {
			load = max(load, float64(spans)/float64(s.rich.maxSpans))
		}
		if load <= 1 {
			return part, next
		}
		room = int(float64(next-from) / max(load, 1.03))
	}
	return s.takeBare(from)
}

// takeBare is for what cannot fit even one character at a time: it goes without its styles,
// and a single character that is longer than a message is cut.
func (s splitter) takeBare(from int) (part Part, next int) {
	text := s.doc.text[from:]
	_, first := utf8.DecodeRuneInString(text)
	size := max(prefixOf(text, s.limit), first)
	for {
		if whole := wholeGraphemes(text, size); whole > 0 {
			size = whole
		}
		part = Part{Text: s.rich.escape(text[:size]), Plain: text[:size]}
		if size == first || Length(part.Text) <= s.limit {
			return part, from + size
		}
		size = max(prefixOf(text, Length(part.Plain)/2), first)
	}
}

// part renders a stretch, without the line breaks that the end of a message stands for.
func (s splitter) part(from, to int) (part Part, spans int) {
	text := s.doc.text[from:to]
	if s.doc.runs[s.doc.runAt(to-1)].inBlock() {
		text = strings.TrimSuffix(text, "\n")
	} else {
		text = strings.TrimRight(text, "\n")
	}
	to = from + len(text)
	if !s.doc.runs[s.doc.runAt(from)].inBlock() {
		from = to - len(strings.TrimLeft(text, "\n"))
	}
	part.Text, spans = s.rich.write(s.doc, from, to)
	part.Plain, _ = s.plain.write(s.doc, from, to)
	return part, spans
}

// cut finds the best place at or before to: ahead of a code block, or after a paragraph, a line,
// a sentence or a word, as long as that leaves the message fairly full.
func (s splitter) cut(from, to int) int {
	text := s.doc.text
	if to == len(text) {
		return to
	}
	if r := s.doc.runs[s.doc.runAt(to)]; r.inBlock() && r.start > from+(to-from)/4 {
		return r.start
	}
	half := from + (to-from)/2
	for _, separator := range []string{"\n\n", "\n", ". ", "。", " "} {
		if i := strings.LastIndex(text[half:to], separator); i >= 0 {
			to = half + i + len(separator)
			break
		}
	}
	from += strings.LastIndexByte(text[from:to], '\n') + 1
	return from + wholeGraphemes(text[from:], to-from)
}

// prefixOf returns how many bytes of text hold at most units UTF-16 code units.
func prefixOf(text string, units int) int {
	for i, r := range text {
		if units--; r > 0xFFFF {
			units--
		}
		if units < 0 {
			return i
		}
	}
	return len(text)
}

// wholeGraphemes returns how many of text's first size bytes are whole characters as people see them.
func wholeGraphemes(text string, size int) (end int) {
	clusters := graphemes.FromString(text[:min(size+2*utf8.UTFMax, len(text))])
	for clusters.Next() && clusters.End() <= size {
		end = clusters.End()
	}
	return end
}
