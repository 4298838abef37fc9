package markup_test

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/channels/markup"
)

type fataler interface{ Fatalf(string, ...any) }

var htmlTag = regexp.MustCompile(`<(/?)(b|i|s|a|code|pre|blockquote)(?: (?:href|class)="[^"<>]*")?>`)

// visible returns what a reader sees of HTML, whose tags must be known and balanced.
func visible(t fataler, text string) string {
	var open []string
	for _, tag := range htmlTag.FindAllStringSubmatch(text, -1) {
		switch last := len(open) - 1; {
		case tag[1] == "" && !slices.Contains(open, tag[2]):
			open = append(open, tag[2])
		case tag[1] == "/" && last >= 0 && open[last] == tag[2]:
			open = open[:last]
		default:
			t.Fatalf("misplaced %s in %q", tag[0], text)
		}
	}
	bare := htmlTag.ReplaceAllString(text, "")
	if len(open) > 0 || strings.ContainsAny(bare, "<>") {
		t.Fatalf("broken HTML: %q", text)
	}
	return html.UnescapeString(bare)
}

func checkedParts(t fataler, markdown string, target markup.Target) []markup.Part {
	parts := markup.Render(markdown, target)
	if (len(parts) == 0) != (strings.TrimSpace(markdown) == "") {
		t.Fatalf("%q gave %d parts", markdown, len(parts))
	}
	for _, part := range parts {
		for _, text := range []string{part.Text, part.Plain} {
			if markup.Length(text) > target.MaxLength || strings.TrimSpace(text) == "" || utf8.ValidString(markdown) && !utf8.ValidString(text) {
				t.Fatalf("bad part %q for the limit %d", text, target.MaxLength)
			}
		}
		if target.Format == markup.TelegramHTML && strings.TrimSpace(visible(t, part.Text)) == "" {
			t.Fatalf("%q shows nothing", part.Text)
		}
	}
	return parts
}

var tangle = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"*", "**", "_", "~~", "~", "`", "```", "\n", "\n\n", " ", " ", "    ", "\t", "> ", "- ", "+", "1. ", "# ", "|", "-", ":",
		"|Ж|Ж|\n|-|-|\n", "[", "]", "(", ")", "](https://example.com)", "!", "\\", "<", "&", "<b>", "Ж", "ЖЖ", "word", "日", "😀", ".",
	}), 1, 60).Draw(t, "pieces"), "")
})

func withoutSpace(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsSpace), "")
}

func TestSplittingLosesAndRepeatsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		markdown := tangle.Draw(t, "markdown")
		target := markup.Target{Format: markup.TelegramHTML, MaxLength: rapid.IntRange(40, 120).Draw(t, "limit")}
		read := func(parts []markup.Part) (text string) {
			for _, part := range parts {
				text += withoutSpace(visible(t, part.Text))
			}
			return text
		}
		parts := checkedParts(t, markdown, target)
		if got, want := read(parts), read(markup.Render(markdown, markup.Target{Format: markup.TelegramHTML})); got != want {
			t.Fatalf("split: %q\nwhole: %q", got, want)
		}
		if !slices.Equal(parts, markup.Render(markdown, target)) {
			t.Fatalf("a second rendering differs")
		}
	})
}

func TestEveryWordArrivesInEveryFormat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		markdown := tangle.Draw(t, "markdown")
		format := rapid.SampledFrom([]markup.Format{markup.Verbatim, markup.Plain, markup.Discord}).Draw(t, "format")
		count := 0
		for _, part := range checkedParts(t, markdown+"\n\nend", markup.Target{Format: format, MaxLength: 50}) {
			count += strings.Count(part.Text, "word")
		}
		// A fence's own line holds no text, and a word that fills half a message may be cut.
		if want := strings.Count(markdown, "word"); count != want && !mayHideWords.MatchString(markdown) {
			t.Fatalf("%d of %d words arrived", count, want)
		}
	})
}

var mayHideWords = regexp.MustCompile("(```|~~~).*word|\\S{8}word|word\\S{8}|\\|Ж.*word")

func TestLiteralsSurviveRendering(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "a" + tangle.Draw(t, "text") + "z"
		if got := only(t, markup.Fence(text), plain).Text; got != text {
			t.Fatalf("Fence: %q", got)
		}
		text = text[1 : len(text)-1]
		if strings.TrimSpace(text) == "" {
			return
		}
		if got := only(t, markup.Escape(text), plain).Text; withoutSpace(got) != withoutSpace(text) {
			t.Fatalf("Escape: %q shows as %q", markup.Escape(text), got)
		}
		got := only(t, markup.Code(text), plain).Text
		if withoutSpace(got) != withoutSpace(text) || !strings.Contains(text, "\n") && got != text {
			t.Fatalf("Code: %q shows as %q", markup.Code(text), got)
		}
	})
}

func FuzzRender(f *testing.F) {
	for _, shape := range shapes {
		f.Add(shape+shape, uint8(20))
	}
	f.Fuzz(func(t *testing.T, markdown string, limit uint8) {
		for _, format := range []markup.Format{markup.Verbatim, markup.Plain, markup.TelegramHTML, markup.MatrixHTML, markup.Discord, markup.Styled} {
			checkedParts(t, markdown, markup.Target{Format: format, MaxLength: 8 + int(limit)})
		}
	})
}
