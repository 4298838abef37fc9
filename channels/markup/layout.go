package markup

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var (
	languageName = regexp.MustCompile(`^[\w+#.-]{1,32}$`)
	listMarker   = regexp.MustCompile(`^[ \t]*(\d+[.)]|\+)`)
)

// layout turns a syntax tree into text with styles. Chat has no lists, headings or tables, so
// those become lines of text.
type layout struct {
	builder
	source []byte
	target Target
	spans  []*span
	indent string // of the lines within a list item
	inCell bool
}

func layOut(source string, target Target) *document {
	if isProse(source) {
		return literal(strings.TrimSpace(source))
	}
	l := layout{source: []byte(source), target: target}
	l.blocks(chatParser.Parse(text.NewReader(l.source)))
	if doc := l.document(); !isBlank(doc.text) {
		return doc
	}
	return literal(strings.TrimSpace(source))
}

// isProse spots the commonest reply, one line with no markup, which needs no parser.
func isProse(source string) bool {
	return !strings.ContainsAny(source, "\n\\`*_~[") && !strings.ContainsAny(source[:1], " \t#>-+")
}

func (l *layout) write(text string) { l.add(text, l.spans) }

func (l *layout) within(s style) bool { return hasStyle(l.spans, s) }

// styled applies a style to what body writes. A style never nests in itself.
func (l *layout) styled(s style, argument string, body func()) {
	outer := l.spans
	if !l.within(s) {
		l.spans = append(slices.Clip(outer), &span{style: s, argument: argument})
	}
	body()
	l.spans = outer
}

func (l *layout) blocks(parent ast.Node) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		if previous := node.PreviousSibling(); previous != nil {
			if node.HasBlankPreviousLines() || node.Kind() == extast.KindTable || previous.Kind() == extast.KindTable ||
				node.Kind() == ast.KindParagraph && previous.Kind() == ast.KindParagraph {
				l.write("\n")
			}
			l.write("\n")
			if node.Kind() != ast.KindFencedCodeBlock && node.Kind() != ast.KindCodeBlock {
				l.write(l.indent)
			}
		}
		l.block(node)
	}
}

func (l *layout) block(node ast.Node) {
	switch node := node.(type) {
	case *ast.Heading:
		l.styled(bold, "", func() { l.inlines(node) })
	case *ast.ThematicBreak:
		l.write("———")
	case *ast.Blockquote:
		l.styled(quote, "", func() { l.blocks(node) })
	case *ast.List:
		l.blocks(node)
	case *ast.ListItem:
		l.listItem(node)
	case *ast.FencedCodeBlock:
		l.codeBlock(string(node.Lines().Value(l.source)), string(node.Language(l.source)))
	case *ast.CodeBlock:
		l.codeBlock(string(node.Lines().Value(l.source)), "")
	case *extast.Table:
		l.table(node)
	default:
		l.inlines(node)
	}
}

// listItem keeps a number as it was written, since people pick by it, and a plus, as in a diff.
func (l *layout) listItem(item *ast.ListItem) {
	marker := "•"
	start := min(max(item.Pos(), 0), len(l.source))
	if match := listMarker.FindSubmatch(l.source[start:min(start+16, len(l.source))]); match != nil {
		marker = string(match[1])
	}
	if l.write(marker); item.HasChildren() {
		outer := l.indent
		l.indent += "   "
		l.write(" ")
		l.blocks(item)
		l.indent = outer
	}
}

func (l *layout) codeBlock(body, language string) {
	s := sourceBlock
	if !languageName.MatchString(language) {
		s, language = block, ""
	}
	l.styled(s, language, func() { l.write(strings.TrimSuffix(body, "\n")) })
}

func (l *layout) inlines(parent ast.Node) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		children := func() { l.inlines(node) }
		switch node := node.(type) {
		case *ast.Text:
			l.words(node)
		case *ast.CodeSpan:
			l.codeSpan(node)
		case *ast.Emphasis:
			if node.Level == 1 {
				l.styled(italic, "", children)
			} else {
				l.styled(bold, "", children)
			}
		case *extast.Strikethrough:
			l.styled(struck, "", children)
		case *ast.Link:
			l.link(node, "[", node.Destination, node.Title)
		case *ast.Image:
			l.link(node, "![", node.Destination, node.Title)
		}
	}
}

func (l *layout) words(node *ast.Text) {
	l.write(string(util.UnescapePunctuations(node.Value(l.source))))
	if !node.SoftLineBreak() && !node.HardLineBreak() {
		return
	}
	end, next, _ := bytes.Cut(l.source[node.Segment.Stop:], []byte("\n"))
	if bytes.HasPrefix(end, []byte(`\`)) { // far more often a shell's continuation than Markdown's break
		l.write(`\`)
	}
	l.write("\n")
	if l.indent == "" && !l.within(quote) {
		l.write(string(next[:len(next)-len(bytes.TrimLeft(next, " \t"))]))
	}
	l.write(l.indent)
}

func (l *layout) codeSpan(node *ast.CodeSpan) {
	var raw []byte
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		if line, ok := child.(*ast.Text); ok {
			raw = append(raw, line.Value(l.source)...)
		}
	}
	body := string(raw)
	if l.inCell {
		body = strings.ReplaceAll(body, `\|`, "|")
	}
	if l.within(link) { // Telegram would keep only one of the two
		l.write(body)
	} else {
		l.styled(code, "", func() { l.write(body) })
	}
}

// link makes a link of a web or mail address. Anything else, such as a file's path or the code
// handlers[i](request), stays as it was written.
func (l *layout) link(node ast.Node, opening string, destination, title []byte) {
	address := string(util.UnescapePunctuations(destination))
	label, _ := node.FirstChild().(*ast.Text)
	switch {
	case !isSafeURL(address) || l.within(link) || l.target.MaxLength > 0 && len(address) > l.target.MaxLength/2:
		l.write(opening)
		l.inlines(node)
		l.write("](" + string(destination))
		if len(title) > 0 {
			l.write(` "` + string(title) + `"`)
		}
		l.write(")")
	case !node.HasChildren() || node.ChildCount() == 1 && label != nil && string(label.Value(l.source)) == address:
		l.write(address)
	default:
		l.styled(link, address, func() { l.inlines(node) })
	}
}

func isSafeURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && ((u.Scheme == "https" || u.Scheme == "http") && u.Host != "" || u.Scheme == "mailto")
}
