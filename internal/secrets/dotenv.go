package secrets

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	ignoredLine = regexp.MustCompile(`^[\t\p{Zs}]*(#.*)?(\n|$)`)
	assignment  = regexp.MustCompile(`^[\t\p{Zs}]*(?:export[ \t]+)?([A-Za-z0-9_-]+)[\t\p{Zs}]*=`)
	quotedValue = regexp.MustCompile(`^[\t\p{Zs}]*(?:'([^']*)'|"((?:[^"\\]|\\(?s:.))*)")[\t\p{Zs}]*(?:#.*)?(?:\n|$)`)
	comment     = regexp.MustCompile(`[ \t]#.*`)
	unescape    = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ParseDotenv reads NAME=value lines, and leaves out empty values. Unlike the usual libraries it
// never expands $, which passwords hold, and its errors name a line and never quote one.
func ParseDotenv(text string) (map[string]string, error) {
	values := map[string]string{}
	rest := strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	for line := 1; rest != ""; {
		name, value, length, err := nextAssignment(rest)
		if err != nil {
			return nil, fmt.Errorf("line %d %w", line, err)
		}
		if earlier, ok := values[name]; ok && earlier != value {
			return nil, fmt.Errorf("line %d gives %s a second value: keep one", line, name)
		}
		if value != "" {
			values[name] = value
		}
		line, rest = line+strings.Count(rest[:length], "\n"), rest[length:]
	}
	if len(values) == 0 {
		return nil, errors.New("there is no NAME=value line")
	}
	return values, nil
}

func nextAssignment(text string) (name, value string, length int, err error) {
	if ignored := ignoredLine.FindString(text); ignored != "" {
		return "", "", len(ignored), nil
	}
	head := assignment.FindStringSubmatch(text)
	if head == nil {
		return "", "", 0, errors.New("is not NAME=value, with letters, digits, _ and - in NAME")
	}
	name, text = head[1], text[len(head[0]):]
	if quoted := quotedValue.FindStringSubmatch(text); quoted != nil {
		return name, quoted[1] + unescape.Replace(quoted[2]), len(head[0]) + len(quoted[0]), nil
	}
	line, _, _ := strings.Cut(text, "\n")
	value = strings.TrimSpace(comment.ReplaceAllString(line, ""))
	if strings.IndexAny(value, `"'“”‘’`) == 0 {
		return "", "", 0, errors.New("has a quote that is curly or not closed, or text after the closing one")
	}
	return name, value, len(head[0]) + min(len(line)+1, len(text)), nil
}
