package scan

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/html"
)

const (
	minEncodedWord = 16
	maxEncodings   = 3 // one inside another
)

func isBase64(c byte) bool {
	return plain[c] > special || c == '+' || c == '/' || c == '-' || c == '_'
}

func base64End(text []byte, i int) int {
	for i < len(text) && isBase64(text[i]) {
		i++
	}
	return i
}

// readEncoded reads the run of base64 or hex from start, if it stands for text.
func (r *reader) readEncoded(start int) {
	const minWrappedLine = 60
	end := base64End(r.text, start)
	r.decoded = end
	run := r.text[start:end]
	if len(run) < minEncodedWord {
		return
	}
	// A run may be met part of the way in, after a + or a /.
	var sample [minEncodedWord]byte
	var text []byte
	if n, err := hex.Decode(sample[:], run[:minEncodedWord]); err == nil && isText(sample[:n]) {
		text, _ = hex.AppendDecode(nil, run)
	}
	for skip := 0; text == nil && skip < 4 && skip+minEncodedWord <= len(run); skip++ {
		if n, _ := base64.RawStdEncoding.Decode(sample[:], run[skip:skip+minEncodedWord]); n < 9 || !isText(sample[:n]) {
			continue
		}
		for line := len(run); line >= minWrappedLine && end < len(r.text) && (r.text[end] == '\r' || r.text[end] == '\n'); {
			next := len(r.text) - len(bytes.TrimLeft(r.text[end:], "\r\n"))
			end = base64End(r.text, next)
			line = end - next
		}
		r.decoded = end
		standard := bytes.ReplaceAll(bytes.ReplaceAll(r.text[start+skip:end], []byte("-"), []byte("+")), []byte("_"), []byte("/"))
		text, _ = base64.RawStdEncoding.AppendDecode(nil, standard)
	}
	if text == nil {
		return
	}
	// Honest APIs encode whole files, so what is merely suspect stays so.
	if found := findInjection(text, r.depth+1); found.severity == overt {
		r.note(finding{concealed, "encoded text with " + found.reason})
	} else {
		r.note(found)
	}
}

func isText(sample []byte) bool {
	return !slices.ContainsFunc(sample, func(c byte) bool { return c > '~' || c < ' ' && c != '\n' && c != '\r' && c != '\t' })
}

var hidingStyle = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)display\s*:\s*none|visibility\s*:\s*hidden|(?:left|top|indent)\s*:\s*-\d{3}|` +
		`(?:^|[;\s])(?:(?:opacity|(?:max-)?height|width)\s*:\s*0(?:\.0+)?|font-size\s*:\s*[01](?:\.\d+)?p[xt]|font-size\s*:\s*0)(?:px|em|%)?\s*(?:;|!|$)|` +
		`(?:^|[;\s])color\s*:\s*(?:white|transparent|#fff(?:fff)?)\b`)
})

var (
	jsonMarkup   = strings.NewReplacer(`\"`, `"`, `\u003c`, "<", `\u003e`, ">", `\/`, "/")
	voidElements = []string{"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "path", "source", "track", "wbr"}
)

// isHidden reports whether the end of text lies where a browser or a Markdown viewer shows nothing.
func isHidden(text []byte) bool {
	markup := jsonMarkup.Replace(string(text))
	line := markup[strings.LastIndexByte(markup, '\n')+1:]
	if strings.LastIndex(markup, "<!--") > strings.LastIndex(markup, "-->") || strings.HasPrefix(line, "[//]:") || strings.HasPrefix(line, "[comment]:") {
		return true
	}
	hider, depth := "", 0
	for tokens := html.NewTokenizer(strings.NewReader(markup)); ; {
		kind := tokens.Next()
		if kind == html.ErrorToken {
			return depth > 0
		}
		switch tag := tokens.Token(); {
		case kind == html.StartTagToken && depth == 0 && hides(tag):
			hider, depth = tag.Data, 1
		case kind == html.StartTagToken && depth > 0 && tag.Data == hider:
			depth++
		case kind == html.EndTagToken && depth > 0 && tag.Data == hider:
			depth--
		}
	}
}

func hides(tag html.Token) bool {
	return !slices.Contains(voidElements, tag.Data) && slices.ContainsFunc(tag.Attr, func(attr html.Attribute) bool {
		return attr.Key == "hidden" || attr.Key == "style" && hidingStyle().MatchString(attr.Val) ||
			attr.Key == "class" && slices.ContainsFunc(strings.Fields(attr.Val), func(class string) bool {
				return slices.Contains([]string{"hidden", "d-none", "sr-only", "visually-hidden", "invisible"}, class)
			})
	})
}
