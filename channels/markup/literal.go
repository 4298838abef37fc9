package markup

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/util"
)

// Code returns Markdown that shows text as inline code, one span for each line.
func Code(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if line = strings.TrimSuffix(line, "\r"); isBlank(line) {
			continue
		}
		first, last := line[0], line[len(line)-1]
		if first == '`' || last == '`' || first == ' ' && last == ' ' {
			line = " " + line + " "
		}
		ticks := strings.Repeat("`", longestTicks(line)+1)
		lines[i] = ticks + line + ticks
	}
	return strings.Join(lines, "\n")
}

// Fence returns Markdown that shows text as a code block. It must stand on lines of its own.
func Fence(text string) string { return FenceAs("", text) }

// FenceAs is Fence for code in a known language.
func FenceAs(language, text string) string {
	if !languageName.MatchString(language) {
		language = ""
	}
	ticks := strings.Repeat("`", max(longestTicks(text)+1, 3))
	return ticks + language + "\n" + strings.TrimSuffix(text, "\n") + "\n" + ticks
}

func longestTicks(text string) (longest int) {
	current := 0
	for i := range len(text) {
		if current++; text[i] != '`' {
			current = 0
		}
		longest = max(longest, current)
	}
	return longest
}

// blockStart matches a line that would open a heading, quote, list, rule, fence or table.
var blockStart = regexp.MustCompile(`^(#{1,6}(\s|$)|>|[-+*](\s|$)|[-*_][-*_\s]*$|~~~|[-|:][-|:\s]*$)`)

// numbered matches the start of a numbered item, which shows as written but changes what follows.
var numbered = regexp.MustCompile(`^\d{1,9}[.)](\s|$)`)

// Escape returns Markdown that shows a sentence as it is, less the indentation of its lines.
// It escapes only what could be read as markup.
func Escape(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimLeft(line, " \t")
		forced := -1
		if blockStart.MatchString(line) {
			forced = 0
		} else if numbered.MatchString(line) {
			forced = strings.IndexAny(line, ".)")
		}
		escapeLine(&out, line, forced)
	}
	return out.String()
}

func escapeLine(out *strings.Builder, line string, forced int) {
	for i := 0; i < len(line); {
		char, length, special := line[i], 1, i == forced
		switch char {
		case '`':
			special = true
		case '\\':
			special = i+1 == len(line) || line[i+1] == '\n' || util.IsPunct(line[i+1])
		case ']':
			special = strings.HasPrefix(line[i+1:], "(")
		case '*', '_', '~':
			rest := strings.TrimLeft(line[i:], line[i:i+1])
			length = len(line) - i - len(rest)
			before, _ := utf8.DecodeLastRuneInString("\n" + line[max(i-utf8.UTFMax, 0):i])
			after, _ := utf8.DecodeRuneInString(rest)
			opens, closes := flanks(char, length, before, after)
			special = special || opens || closes
		}
		for range length {
			if special {
				out.WriteByte('\\')
			}
			out.WriteByte(char)
		}
		i += length
	}
}
