package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
)

// syntaxError names the line, and the remedy for the slips that people make most.
func syntaxError(path, text string, err error) error {
	parse, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := strings.Split(text, "\n")
	line := lines[min(max(parse.Position.Line, 1), len(lines))-1]
	remedy := ""
	switch {
	case strings.ContainsAny(line, "“”‘’„«»"):
		remedy = `: replace the curly quotes with straight ones (")`
	case strings.ContainsAny(line, "\u00a0\u200b\u202f\ufeff"):
		remedy = ": the line holds an invisible or no-break space; type it again"
	case strings.Contains(parse.Message, "escape"), strings.Contains(parse.Message, "hexadecimal digits after"):
		remedy = ": put text with backslashes in 'single quotes'"
	case strings.Contains(parse.Message, "expected value"):
		remedy = `: text needs "quotes"`
	}
	return fmt.Errorf("%s: line %d: %s%s", path, parse.Position.Line, parse.Message, remedy)
}
