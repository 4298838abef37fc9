package markup

import (
	"regexp"
	"strings"
)

// A link shows its address: Discord masks none whose label looks like an address or a mention.
// Code has no tag, since its fence depends on what it holds.
var discordTags = map[style]tag{
	bold:   {"**", "**"},
	italic: {"*", "*"},
	struck: {"~~", "~~"},
	link:   {"", " (%s)"},
	quote:  {"> ", ""},
}

// discordMarks matches an address, which Discord takes whole, backslashes and all, or else
// something that ends in a mark that it would act on.
var discordMarks = regexp.MustCompile(`https?://[^\s<]+[^\s<.,:;"')\]]|[\\*_~|\[` + "`" + `]|<[@#:/]|:\b|(?m:^[ \t]*(?:[-#>]|\d+\.))`)

// EscapeDiscord makes plain text show as it is. Discord has no way to turn its markup off.
func EscapeDiscord(text string) string {
	return discordMarks.ReplaceAllStringFunc(text, func(match string) string {
		mark := len(match) - 1
		switch match[0] {
		case 'h':
			return match
		case '<':
			mark = 0
		}
		return match[:mark] + `\` + match[mark:]
	})
}

// partTicks puts a space of no width between backticks, since nothing is escaped within code.
func partTicks(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "``", "`\u200b`"), "``", "`\u200b`")
}

func discordText(text string, spans []*span) string {
	switch {
	case (run{spans: spans}).inBlock():
		if strings.Contains(text, "```") {
			text = partTicks(text)
		}
		text = "```" + spans[len(spans)-1].argument + "\n" + text + "\n```"
	case !hasStyle(spans, code):
		text = EscapeDiscord(text)
	case strings.Contains(text, "`"):
		text = "``\u200b" + partTicks(text) + "\u200b``"
	default:
		text = "`" + text + "`"
	}
	if hasStyle(spans, quote) {
		return strings.ReplaceAll(text, "\n", "\n> ")
	}
	return text
}
