package faketelegram

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
)

var (
	tagPattern    = regexp.MustCompile(`^<(/?)([a-zA-Z-]+)(?:\s+[a-z-]+(?:="[^"]*"|='[^']*')?)*\s*>`)
	entityPattern = regexp.MustCompile(`^&(lt|gt|amp|quot|#[0-9]+|#x[0-9a-fA-F]+);`)
	knownTags     = strings.Fields("b strong i em u ins s strike del span tg-spoiler a tg-emoji code pre blockquote")
)

// parseHTML returns the text that Telegram would show, and a fingerprint of its styles. As the
// documentation demands, every <, > and & must be part of a supported tag or entity.
func parseHTML(source string) (text, styles string, err error) {
	var shown, marks strings.Builder
	var open []string
	for rest := source; ; {
		i := strings.IndexAny(rest, "<>&")
		if i < 0 {
			shown.WriteString(rest)
			break
		}
		shown.WriteString(rest[:i])
		rest = rest[i:]
		if entity := entityPattern.FindString(rest); entity != "" {
			shown.WriteString(html.UnescapeString(entity))
			rest = rest[len(entity):]
			continue
		}
		offset, tag := len(source)-len(rest), tagPattern.FindStringSubmatch(rest)
		if tag == nil {
			return "", "", fmt.Errorf("unescaped %q at byte offset %d", rest[0], offset)
		}
		switch name, last := strings.ToLower(tag[2]), len(open)-1; {
		case !slices.Contains(knownTags, name):
			return "", "", fmt.Errorf("unsupported start tag %q at byte offset %d", name, offset)
		case tag[1] == "" && name == "blockquote" && slices.Contains(open, name):
			return "", "", fmt.Errorf("nested blockquote at byte offset %d", offset)
		case tag[1] == "":
			open = append(open, name)
		case last < 0 || open[last] != name:
			return "", "", fmt.Errorf("unmatched end tag at byte offset %d", offset)
		default:
			open = open[:last]
		}
		fmt.Fprint(&marks, shown.Len(), tag[0])
		rest = rest[len(tag[0]):]
	}
	if len(open) > 0 {
		return "", "", fmt.Errorf("can't find end tag corresponding to start tag %q", open[0])
	}
	return shown.String(), marks.String(), nil
}
