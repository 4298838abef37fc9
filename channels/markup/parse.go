package markup

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Past these limits, which keep parsing linear, Markdown shows as it was written.
const (
	maxDepth          = 16 // of quotes, lists and their items
	maxMarksPerBlock  = 1000
	maxTableHeaderLen = 512
)

// chatParser reads Markdown as it is meant in chat. Raw HTML, link definitions and underlined
// headings are left out, since each would swallow text that was meant to be read.
var chatParser = parser.NewParser(
	parser.WithBlockParsers(
		util.Prioritized(parser.NewThematicBreakParser(), 200),
		util.Prioritized(shallow{parser.NewListParser()}, 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(parser.NewATXHeadingParser(), 600),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
		util.Prioritized(shallow{parser.NewBlockquoteParser()}, 800),
		util.Prioritized(parser.NewParagraphParser(), 1000),
	),
	parser.WithInlineParsers(
		util.Prioritized(rationed{parser.NewCodeSpanParser()}, 100),
		util.Prioritized(rationed{parser.NewLinkParser()}, 200),
		util.Prioritized(rationed{emphasis{}}, 500),
	),
	parser.WithParagraphTransformers(
		util.Prioritized(regularTables{extension.NewTableParagraphTransformer()}, 200),
	),
)

// shallow opens no block deeper than maxDepth.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for node := parent; node != nil; node = node.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// rationed tries at most maxMarksPerBlock marks in a block, since each may scan all of it.
type rationed struct{ parser.InlineParser }

var marksKey = parser.NewContextKey()

func (r rationed) Parse(parent ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	marks, _ := pc.Get(marksKey).(int)
	if marks >= maxMarksPerBlock {
		return nil
	}
	pc.Set(marksKey, marks+1)
	return r.InlineParser.Parse(parent, reader, pc)
}

func (r rationed) CloseBlock(parent ast.Node, reader text.Reader, pc parser.Context) {
	pc.Set(marksKey, nil)
	if closer, ok := r.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, reader, pc)
	}
}

// emphasis reads *, _ and ~~ more strictly than CommonMark does.
type emphasis struct{}

func (emphasis) Trigger() []byte                           { return []byte("*_~") }
func (emphasis) IsDelimiter(b byte) bool                   { return strings.IndexByte("*_~", b) >= 0 }
func (emphasis) CanOpenCloser(a, b *parser.Delimiter) bool { return a.Char == b.Char }

func (e emphasis) Parse(_ ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	line, segment := reader.PeekLine()
	rest := bytes.TrimLeft(line, string(line[:1]))
	length := len(line) - len(rest)
	after, _ := utf8.DecodeRune(rest)
	opens, closes := flanks(line[0], length, reader.PrecendingCharacter(), after)
	reader.Advance(length)
	segment = segment.WithStop(segment.Start + length)
	if !opens && !closes {
		return ast.NewTextSegment(segment)
	}
	delimiter := parser.NewDelimiter(opens, closes, length, line[0], mark{e, line[0]})
	delimiter.Segment = segment
	pc.PushDelimiter(delimiter)
	return delimiter
}

type mark struct {
	emphasis
	char byte
}

func (m mark) OnMatch(length int) ast.Node {
	if m.char == '~' {
		return extast.NewStrikethrough()
	}
	return ast.NewEmphasis(length)
}

// flanks says whether a run of marks can open or close emphasis. It must stand at the edge of a
// word, so that 2*3*4, src/*/*.go, __init__ and URLs stay as they are.
func flanks(char byte, length int, before, after rune) (opens, closes bool) {
	if length > 3 || char == '_' && length != 1 || char == '~' && length != 2 {
		return false, false
	}
	opens = isWordEdge(char, before, `([{"'*_~>|`)
	closes = isWordEdge(char, after, `.,;:!?)]}"'*_~-|`)
	if length == 1 { // not a wildcard
		opens = opens && !strings.ContainsRune(`./,)"'`, after)
		closes = closes && before != '/'
	} else if char == '*' { // as in **this**/**that**, or **plural**s
		opens = opens || strings.ContainsRune("/-:", before) && unicode.IsLetter(after)
		closes = true
	}
	endOfText := after == utf8.RuneError
	return opens && !endOfText && !unicode.IsSpace(after), closes && !unicode.IsSpace(before)
}

// isWordEdge finds an edge anywhere in scripts that put no spaces between words.
func isWordEdge(char byte, r rune, punctuation string) bool {
	if r < utf8.RuneSelf {
		return unicode.IsSpace(r) || strings.ContainsRune(punctuation, r)
	}
	return !unicode.In(r, unicode.Letter, unicode.Number) ||
		char != '_' && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

// regularTables leaves as text a table that would lose cells, or grow out of proportion.
type regularTables struct{ parser.ParagraphTransformer }

func (t regularTables) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	columns, lines := 0, node.Lines()
	for i := 1; i < lines.Len(); i++ {
		segment, above := lines.At(i), lines.At(i-1)
		line := bytes.TrimSpace(segment.Value(reader.Source()))
		inner := bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("|")), []byte("|"))
		cells := 1 + bytes.Count(inner, []byte("|")) - bytes.Count(inner, []byte(`\|`))
		switch {
		case columns > 0 && (cells > columns || len(line) < columns):
			return
		case columns == 0 && len(bytes.Trim(line, "|-: \t")) == 0:
			if columns = cells; above.Len() > maxTableHeaderLen {
				return
			}
		}
	}
	if columns > 0 {
		t.ParagraphTransformer.Transform(node, reader, pc)
	}
}
