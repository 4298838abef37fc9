package clawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/titanous/json5"

	"github.com/calciforge/calciforge/internal/textfile"
)

// The json5 library forgets the order of keys and whether there were comments, so the text is
// rewritten as JSON token by token, and the library reads only single values.
var (
	tokens = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)//[^\n\r]*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\pL\pN\pM_$.+-]+|.`)
	})
	hexEscapes = strings.NewReplacer(`\\`, `\\`, `\x`, `\u00`)
)

// Parse reads JSON5. Blank text is an empty config.
func Parse(source []byte) (*Document, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(bytes.NewReader(source)), textfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > textfile.MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", textfile.MaxSize>>20)
	}
	d := &Document{source: source, strict: text}
	if !json.Valid(text) {
		d.strict, d.comments = toJSON(string(text))
	}
	if len(bytes.TrimSpace(d.strict)) == 0 {
		d.strict = []byte("{}")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(d.strict, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(d.strict[:max(syntax.Offset-1, 0)], []byte("\n")), syntax)
	}
	if decode(d.strict, &d.original) != nil || decode(d.strict, &d.root) != nil || d.root == nil {
		return nil, errors.New("it must be an object, in { and }")
	}
	return d, nil
}

// toJSON keeps every token on its line. What is no JSON5 passes through, for the decoder to refuse.
func toJSON(text string) (strict []byte, comments bool) {
	parts := tokens().FindAllString(text, -1)
	var meaningful []int
	for i, part := range parts {
		isComment := strings.HasPrefix(part, "//") || strings.HasPrefix(part, "/*")
		if comments = comments || isComment; isComment || strings.TrimFunc(part, unicode.IsSpace) == "" {
			parts[i] = " " + lineBreaks(part)
		} else {
			meaningful = append(meaningful, i)
		}
	}
	previous := ""
	for n, i := range meaningful {
		part, next := parts[i], ""
		if n+1 < len(meaningful) {
			next = parts[meaningful[n+1]]
		}
		if part == "," && (next == "}" || next == "]") && previous != "{" && previous != "[" {
			parts[i] = ""
		} else {
			parts[i] = strictToken(part, next == ":")
		}
		previous = part
	}
	return []byte(strings.Join(parts, "")), comments
}

func strictToken(token string, isKey bool) string {
	quoted := token[0] == '"' || token[0] == '\''
	if isKey && !quoted && !strings.ContainsAny(token, "{}[]:,") {
		return string(encode(token))
	}
	var value any
	if json.Valid([]byte(token)) || json5.Unmarshal([]byte(hexEscapes.Replace(token)+" "), &value) != nil {
		return token
	}
	strict, err := json.Marshal(value)
	if err != nil { // Infinity or NaN
		return token
	}
	return string(strict) + lineBreaks(token)
}

func lineBreaks(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }
