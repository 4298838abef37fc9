package markup

import (
	"html"
	"maps"
	"regexp"
	"strings"
)

var escapeHTML = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;").Replace

var htmlTags = map[style]tag{
	bold:        {"<b>", "</b>"},
	italic:      {"<i>", "</i>"},
	struck:      {"<s>", "</s>"},
	code:        {"<code>", "</code>"},
	link:        {`<a href="%s">`, "</a>"},
	quote:       {"<blockquote>", "</blockquote>"},
	block:       {"<pre>", "</pre>"},
	sourceBlock: {`<pre><code class="language-%s">`, "</code></pre>"},
}

var matrixTags = func() map[style]tag {
	tags := maps.Clone(htmlTags)
	tags[struck], tags[block] = tag{"<del>", "</del>"}, tag{"<pre><code>", "</code></pre>"}
	return tags
}()

// keepSpace writes the white space that a browser would otherwise fold.
var keepSpace = strings.NewReplacer("\n ", "<br>\u00a0", "\n", "<br>", "  ", "\u00a0 ").Replace

func matrixText(text string, spans []*span) string {
	if (run{spans: spans}).inBlock() {
		return escapeHTML(text)
	}
	return keepSpace(escapeHTML(text))
}

// Run is a stretch of text with one set of styles.
type Run struct {
	Text                                     string
	Bold, Italic, Struck, Code, Quote, Block bool
	Link                                     string // where it leads
}

var styledTag = regexp.MustCompile(`<(/?)(\w+)(?: \w+="([^"]*)")?>`)

// Runs reads a text in the Styled format. Slack's rich text and Signal's style ranges are made
// from these, since Slack's own markup has no way to escape an asterisk and Signal has none.
func Runs(styled string) (runs []Run) {
	var current Run
	add := func(text string) {
		if current.Text = html.UnescapeString(text); text != "" {
			runs = append(runs, current)
		}
	}
	flags := map[string]*bool{
		"b": &current.Bold, "i": &current.Italic, "s": &current.Struck,
		"code": &current.Code, "blockquote": &current.Quote, "pre": &current.Block,
	}
	from := 0
	for _, at := range styledTag.FindAllStringSubmatchIndex(styled, -1) {
		add(styled[from:at[0]])
		from = at[1]
		if flag := flags[styled[at[4]:at[5]]]; flag != nil {
			*flag = at[2] == at[3]
		} else if current.Link = ""; at[6] >= 0 {
			current.Link = html.UnescapeString(styled[at[6]:at[7]])
		}
	}
	add(styled[from:])
	return runs
}
