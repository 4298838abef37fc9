package markup_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/channels/markup"
)

func TestMarkdownBecomesMatrixHTML(t *testing.T) {
	for markdown, want := range map[string]string{
		"**b** ~~s~~ `a<b`\nnext": "<b>b</b> <del>s</del> <code>a&lt;b</code><br>next",
		"```\na\n  b\n```":        "<pre><code>a\n  b</code></pre>",
		"- a\n  - b":              "• a<br>\u00a0\u00a0 • b",
	} {
		if got := only(t, markdown, markup.Target{Format: markup.MatrixHTML}).Text; got != want {
			t.Errorf("%q\n got %q\nwant %q", markdown, got, want)
		}
	}
}

func TestMarkdownBecomesDiscords(t *testing.T) {
	for markdown, want := range map[string]string{
		"**b** _i_ ~~s~~ `a*b`":               "**b** *i* ~~s~~ `a*b`",
		"2*3*4 __init__ a||b <@1> a < b :ok:": `2\*3\*4 \_\_init\_\_ a\|\|b \<@1> a < b \:ok:`,
		"see https://example.com/a__b__c.":    "see https://example.com/a__b__c.",
		"https://example.com/<id>":            "https://example.com/<id>",
		"[a_b](https://example.com/a_b)":      `a\_b (https://example.com/a_b)`,
		"3. c\n7. g\n\n-# small":              "3\\. c\n7\\. g\n\n\\-# small",
		"> a\n> b\n\nc":                       "> a\n> b\n\nc",
		"``a`b``":                             "``\u200ba`b\u200b``",
		"````md\n```go\n````":                 "```md\n`\u200b`\u200b`go\n```",
	} {
		if got := only(t, markdown, markup.Target{Format: markup.Discord}).Text; got != want {
			t.Errorf("%q\n got %q\nwant %q", markdown, got, want)
		}
	}
}

func TestStyledTextIsReadBackAsRuns(t *testing.T) {
	styled := markup.Target{Format: markup.Styled}
	got := markup.Runs(only(t, "**a _<b>_** [c](https://example.com/?a&b)\n```go\nd\n```", styled).Text)
	want := []markup.Run{
		{Text: "a ", Bold: true}, {Text: "<b>", Bold: true, Italic: true}, {Text: " "},
		{Text: "c", Link: "https://example.com/?a&b"}, {Text: "\n"}, {Text: "d", Block: true, Code: true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := only(t, tangle.Draw(t, "markdown")+"x", styled).Text
		var read strings.Builder
		for _, run := range markup.Runs(text) {
			read.WriteString(run.Text)
		}
		if read.String() != visible(t, text) {
			t.Fatalf("%q was read as %q", text, read.String())
		}
	})
}
