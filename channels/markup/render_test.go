package markup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/channels/markup"
)

var (
	telegram = markup.Target{Format: markup.TelegramHTML, MaxLength: 4096}
	plain    = markup.Target{Format: markup.Plain}
)

func only(t fataler, markdown string, target markup.Target) markup.Part {
	parts := markup.Render(markdown, target)
	if len(parts) != 1 {
		t.Fatalf("%q gave %d parts, want 1", markdown, len(parts))
	}
	return parts[0]
}

func TestTextThatOnlyLooksLikeMarkupReadsAsWritten(t *testing.T) {
	for _, text := range []string{
		"2*3*4", "2**3**4", "(a+b)*(c+d)*(e)", "2 * 3 * 4", "snake_case_name", "__init__.py", "имя_файла_тут",
		"https://example.com/a__b__c", "https://example.com/_a_/~b~/*c*", "a < b && c > d", "&amp; &#35;",
		"<script>alert(1)</script>", "<div>\nx\n</div>", "<!-- note -->", "Vec<std::string>",
		"src/*/test/*.go", "*.go,*.md", "**/*.go and **/*.md", "count(*), sum(*)", "f(*args, **kwargs)",
		"~/a and ~/b", "handlers[i](request)", "[x](javascript:alert(1))", "[1]: https://example.com",
		"one\ntwo\n\nthree", "{\n  \"a\": 1\n}", "make \\\n  all", `C:\Users\me`, "42.", "3. c\n7. g", "#", "title\n===",
		"a | b\n--|--\n1 | 2 | 3",
	} {
		part := only(t, text, telegram)
		if part.Plain != text || visible(t, part.Text) != text {
			t.Errorf("%q became %q, or plain %q", text, part.Text, part.Plain)
		}
	}
}

func TestMarkdownBecomesTelegramHTML(t *testing.T) {
	for markdown, want := range map[string]string{
		"**b** *i* _i_ ~~s~~ `a<b`":           "<b>b</b> <i>i</i> <i>i</i> <s>s</s> <code>a&lt;b</code>",
		"***both*** **Note:** (**x**)":        "<i><b>both</b></i> <b>Note:</b> (<b>x</b>)",
		"**a**/**b**":                         "<b>a</b>/<b>b</b>",
		"这是**重点**内容":                          "这是<b>重点</b>内容",
		"# Title\r\ntext":                     "<b>Title</b>\ntext",
		"````md\n```go\nx\n```\n````":         "<pre><code class=\"language-md\">```go\nx\n```</code></pre>",
		"```\"><b>\nunclosed":                 "<pre>unclosed</pre>",
		"> a\n> > b\n\nc":                     "<blockquote>a\nb</blockquote>\n\nc",
		"Do:\n- a\n  more\n  1. b\n- c\n\nok": "Do:\n• a\n   more\n   1. b\n• c\n\nok",
		"a\n\n---\n\nb":                       "a\n\n———\n\nb",
		"[`x`](https://example.com/?a=1&b=2)": `<a href="https://example.com/?a=1&amp;b=2">x</a>`,
		"![](https://example.com/a.png)":      "https://example.com/a.png",
		"|a|n|\n|-|-:|\n|日本|1|\n|`x\\|`|20|":  "<pre>a      n\n----  --\n日本   1\nx|    20</pre>",
		"|Name|Use|\n|-|-|\n|`a`|far too long to fit in a grid on a phone|\n|b||": "<b>Name:</b> <code>a</code>\n" +
			"<b>Use:</b> far too long to fit in a grid on a phone\n\n<b>Name:</b> b",
	} {
		if got := only(t, markdown, telegram).Text; got != want {
			t.Errorf("%q\n got %q\nwant %q", markdown, got, want)
		}
	}
}

func TestPlainTextKeepsWhereALinkLeads(t *testing.T) {
	if got := only(t, "**see** [docs](https://example.com)", telegram).Plain; got != "see docs (https://example.com)" {
		t.Errorf("got %q", got)
	}
}

func TestVerbatimIsUntouchedAndBlankTextGivesNothing(t *testing.T) {
	const text = "  # *a*\r\n```\n"
	if got := only(t, text, markup.Target{}); got.Text != text || got.Plain != text {
		t.Errorf("got %q", got)
	}
	if parts := markup.Render(" \n\t", telegram); parts != nil {
		t.Errorf("got %q", parts)
	}
}

func TestEmojiAreNeverCut(t *testing.T) {
	for _, emoji := range []string{"😀", "👨‍👩‍👧‍👦", "🇳🇴", "e\u0301"} {
		count := 0
		for _, part := range checkedParts(t, strings.Repeat(emoji, 5000), telegram) {
			if rest := strings.ReplaceAll(part.Text, emoji, ""); rest != "" {
				t.Errorf("%s was cut, leaving %q", emoji, rest)
			}
			count += strings.Count(part.Text, emoji)
		}
		if count != 5000 {
			t.Errorf("%d of 5000 %s arrived", count, emoji)
		}
	}
}

func TestALongCodeBlockIsReopenedInEachPart(t *testing.T) {
	var lines []string
	for i := range 300 {
		lines = append(lines, fmt.Sprintf("    if a < %d && b { call(%d) }", i, i))
	}
	body := strings.Join(lines, "\n")
	for format, fence := range map[markup.Format][2]string{
		markup.Verbatim:     {"````go\n", "\n````"},
		markup.TelegramHTML: {`<pre><code class="language-go">`, "</code></pre>"},
	} {
		var pieces []string
		for _, part := range checkedParts(t, "````go\n"+body+"\n````\n", markup.Target{Format: format, MaxLength: 4096}) {
			piece, opened := strings.CutPrefix(part.Text, fence[0])
			piece, closed := strings.CutSuffix(piece, fence[1])
			if !opened || !closed {
				t.Fatalf("a part is not a whole block: %q", part.Text)
			}
			if format == markup.TelegramHTML {
				piece = visible(t, piece)
			}
			pieces = append(pieces, piece)
		}
		if len(pieces) < 3 || strings.Join(pieces, "\n") != body {
			t.Errorf("format %d: the %d parts do not add up to the code", format, len(pieces))
		}
	}
}

func TestCutsFallBetweenParagraphsAndBeforeCode(t *testing.T) {
	const first = "One sentence here. And a second."
	for markdown, second := range map[string]string{
		first + "\n\nA third. And then a fourth one.":      "A third. And then a fourth one.",
		first + "\n```\na\n\nb\nlonger line\nlast\n```":    "a\n\nb\nlonger line\nlast",
		first + " Then words that go on and on and on end": "Then words that go on and on and on end",
	} {
		parts := markup.Render(markdown, markup.Target{Format: markup.Plain, MaxLength: 45})
		if len(parts) != 2 || strings.TrimSpace(parts[0].Text) != first || parts[1].Text != second {
			t.Errorf("%q gave %q", markdown, parts)
		}
	}
}

func TestNoMessageHoldsMoreSpansThanTelegramShows(t *testing.T) {
	total := 0
	for _, part := range markup.Render(strings.Repeat("- **a**\n", 250), telegram) {
		spans := strings.Count(part.Text, "<b>")
		if total += spans; spans > 100 {
			t.Errorf("a part has %d spans", spans)
		}
	}
	if total != 250 {
		t.Errorf("%d of 250 spans arrived", total)
	}
}

func TestEscapeLeavesOrdinarySentencesAlone(t *testing.T) {
	const text = `Run !help (or see my_file.txt, 2*3, [x], a-b, ~/dir, C:\dir, #4, <b>).`
	if got := markup.Escape(text); got != text {
		t.Errorf("got %q", got)
	}
}

// shapes are repeated to make large inputs. All but the first are known to slow parsers down.
var shapes = map[string]string{
	"reply":  "## Step\n\nSome **bold** text with `code` and a [link](https://example.com).\n\n- one\n- two\n\n```go\nx := 1\n```\n\n",
	"quotes": ">", "lists": "- ", "brackets": "[", "links": "[a](", "emphasis": "*a _b ", "closers": "a* _b ",
	"ticks": "`a``b", "marks": "\u0301", "stars": "*", "lines": "a\n", "blank": "- a\n\n\n\n", "escapes": "<", "table": "|a|b|\n|-|-|\n",
	"blocks": strings.Repeat("[a](", 400) + "\n\n",
}

func TestHostileShapesAreRendered(t *testing.T) {
	for _, shape := range shapes {
		checkedParts(t, strings.Repeat(shape, 32<<10/len(shape))+"x", telegram)
	}
}

func BenchmarkRender(b *testing.B) {
	run := func(name, text string) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				markup.Render(text, telegram)
			}
		})
	}
	run("short", "Done. All tests pass.")
	run("typical", shapes["reply"])
	for name, shape := range shapes {
		for _, size := range []int{128 << 10, 1 << 20} {
			run(fmt.Sprintf("%s/%dKiB", name, size>>10), strings.Repeat(shape, size/len(shape))+"x")
		}
	}
}
