package markup

import "strings"

// dialect is how one format writes text and styles. A style with no entry shows as bare text.
type dialect struct {
	escape func(string) string
	// text takes the place of escape where the spans around a text decide how it is written.
	text func(text string, spans []*span) string
	tags map[style]tag
	// maxSpans is how many spans one message may hold, or 0 for any number.
	maxSpans int
}

// tag goes around a span. In both halves, %s stands for the span's argument.
type tag struct{ open, close string }

var dialects = map[Format]dialect{
	Plain: {
		escape: unchanged,
		tags: map[style]tag{
			struck: {"~~", "~~"},
			link:   {"", " (%s)"},
			quote:  {"“", "”"},
		},
	},
	TelegramHTML: {
		escape:   escapeHTML,
		tags:     htmlTags,
		maxSpans: 100, // Telegram drops the rest, links included, without a word
	},
	MatrixHTML: {escape: escapeHTML, text: matrixText, tags: matrixTags},
	Discord:    {escape: EscapeDiscord, text: discordText, tags: discordTags},
	Styled:     {escape: escapeHTML, tags: htmlTags},
}

// verbatim writes Markdown back as it was. Its only spans are fences, which carry their own tag.
var verbatim = dialect{escape: unchanged}

func unchanged(text string) string { return text }

func (d dialect) tag(s *span) tag {
	if s.fence != nil {
		return *s.fence
	}
	t, argument := d.tags[s.style], d.escape(s.argument)
	return tag{strings.Replace(t.open, "%s", argument, 1), strings.Replace(t.close, "%s", argument, 1)}
}

// write renders doc.text[from:to], with every span that it touches opened and closed.
func (d dialect) write(doc *document, from, to int) (text string, spans int) {
	var out strings.Builder
	var open []*span
	enter := func(next []*span) {
		kept := 0
		for kept < min(len(open), len(next)) && open[kept] == next[kept] {
			kept++
		}
		for i := len(open) - 1; i >= kept; i-- {
			out.WriteString(d.tag(open[i]).close)
		}
		for _, s := range next[kept:] {
			out.WriteString(d.tag(s).open)
			spans++
		}
		open = next
	}
	for i := doc.runAt(from); from < to; i++ {
		end := min(doc.runs[i].end, to)
		enter(doc.runs[i].spans)
		if d.text != nil {
			out.WriteString(d.text(doc.text[from:end], open))
		} else {
			out.WriteString(d.escape(doc.text[from:end]))
		}
		from = end
	}
	enter(nil)
	return out.String(), spans
}
