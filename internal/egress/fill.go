package egress

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/calciforge/calciforge/internal/secrets"
)

var (
	placeholder = regexp.MustCompile(`\{\{secret:([A-Za-z0-9_-]+)\}\}`)
	// In URLs and forms, clients escape any of the punctuation.
	escapedPlaceholder = regexp.MustCompile(`(?:\{|%7[Bb])(?:\{|%7[Bb])secret(?::|%3[Aa])([A-Za-z0-9_-]+)(?:\}|%7[Dd])(?:\}|%7[Dd])`)
	jsonStart          = regexp.MustCompile(`^\s*(?:\[\s*)*(?:\{\s*"[^"]*"\s*:|\[\s*")`)
)

func asIs(value string) string { return value }

func forURL(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }

func forJSON(value string) string {
	quoted, _ := json.Marshal(value)
	return string(quoted[1 : len(quoted)-1])
}

func forBase64(value string) string { return base64.RawStdEncoding.EncodeToString([]byte(value)) }

// withinBase64 is what value alone decides of a longer base64 text, in which it starts at offset.
func withinBase64(value string, offset int) string {
	const bitsPerDigit = 6
	return forBase64(strings.Repeat(" ", offset) + value)[(8*offset+bitsPerDigit-1)/bitsPerDigit : 8*(offset+len(value))/bitsPerDigit]
}

// echoes lists the ways in which servers commonly write a value back.
func echoes(value string) []string {
	plainJSON := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(forJSON(value))
	return []string{
		value, forURL(value), url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value), forBase64(value),
		forJSON(value), plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`),
		withinBase64(value, 0), withinBase64(value, 1), withinBase64(value, 2),
		strings.ReplaceAll(forURL(value), "%2F", "/"), url.QueryEscape(forURL(value)), // by Python's quote, and in a ?next= link
	}
}

// A blank is a part of a request that holds placeholders.
type blank struct {
	text   string
	encode func(string) string
	set    func(filled string) error
}

// fill puts secrets into the request, and returns body with them.
func (e *exchange) fill(body []byte) ([]byte, error) {
	blanks, err := e.blanks(&body)
	if err != nil || len(blanks) == 0 {
		return body, err
	}
	// A look-up reaches the daemon's whole environment, so every name is permitted before the first.
	for _, blank := range blanks {
		for _, match := range placeholder.FindAllStringSubmatch(blank.text, -1) {
			if name := match[1]; !slices.Contains(e.names, name) {
				if err := e.permit(e.from.agent, name, e.request.URL); err != nil {
					return nil, err
				}
				e.names = append(e.names, name)
			}
		}
	}
	var replacements []string
	for _, name := range e.names {
		value, err := e.secrets.Lookup(name)
		if err != nil {
			e.proxy.log.Warn("an agent asked for a secret that cannot be read", "agent", e.from.agent, "error", err)
			return nil, refuse(http.StatusFailedDependency, "the secret %s is not set, or cannot be read", name)
		}
		for _, echo := range echoes(value) {
			e.secrets.Add(echo)
		}
		replacements = append(replacements, "{{secret:"+name+"}}", value)
	}
	for _, blank := range blanks {
		encoded, growth := slices.Clone(replacements), 0
		for i := 1; i < len(encoded); i += 2 {
			encoded[i] = blank.encode(encoded[i])
			growth += len(encoded[i]) * strings.Count(blank.text, encoded[i-1])
		}
		if growth > maxHeld {
			return nil, refuse(http.StatusRequestEntityTooLarge, "its secrets would add more than 8 MiB")
		}
		if err := blank.set(strings.NewReplacer(encoded...).Replace(blank.text)); err != nil {
			return nil, err
		}
	}
	if e.record("filled", 0, "") != nil {
		return nil, refuse(http.StatusServiceUnavailable, "no secret is sent while the audit log cannot be written")
	}
	return body, nil
}

func (e *exchange) blanks(body *[]byte) (blanks []blank, err error) {
	r := e.request
	add := func(text string, encode func(string) string, set func(string) error) {
		if !strings.Contains(text, "{{") {
			return
		}
		if malformed := secrets.CheckReferences(text); malformed != nil {
			err = refuse(http.StatusBadRequest, "%v", malformed)
		} else if placeholder.MatchString(text) {
			blanks = append(blanks, blank{text, encode, set})
		}
	}
	add(unescapePlaceholders(r.URL.EscapedPath()), forURL, func(filled string) (err error) {
		r.URL.RawPath = filled
		r.URL.Path, err = url.PathUnescape(filled)
		return err
	})
	add(unescapePlaceholders(r.URL.RawQuery), forURL, func(filled string) error { r.URL.RawQuery = filled; return nil })
	for name, values := range r.Header {
		if name == "Referer" { // it only repeats an earlier URL
			continue
		}
		for i, value := range values {
			wrap := asIs
			if user, password, isBasic := basicAuth(value); isBasic {
				value, wrap = user+":"+password, func(filled string) string {
					e.spellings.Add(forBase64(filled))
					return "Basic " + base64.StdEncoding.EncodeToString([]byte(filled))
				}
			}
			add(value, asIs, func(filled string) error {
				if values[i] = wrap(filled); !httpguts.ValidHeaderFieldValue(values[i]) {
					return refuse(http.StatusBadRequest, "a secret with a line break cannot go in the header %s", name)
				}
				return nil
			})
		}
	}
	text, encode := bodyEncoding(r.Header.Get("Content-Type"), string(*body))
	if encode == nil && placeholder.MatchString(text) {
		return nil, refuse(http.StatusUnsupportedMediaType, "secrets are filled only into JSON, form, XML and text bodies")
	} else if encode != nil {
		add(text, encode, func(filled string) error { *body = []byte(filled); return nil })
	}
	return blanks, err
}

func unescapePlaceholders(text string) string {
	if !strings.Contains(text, "secret") {
		return text
	}
	return escapedPlaceholder.ReplaceAllString(text, "{{secret:$1}}")
}

// bodyEncoding returns the body with its placeholders unescaped, and how a value is written in it, if it can be.
func bodyEncoding(contentType, body string) (string, func(string) string) {
	const form = "application/x-www-form-urlencoded"
	kind, _, _ := mime.ParseMediaType(contentType)
	isDefault := kind == form || kind == "text/plain" || kind == "" // what curl -d, fetch and others call JSON unless told
	switch {
	case strings.HasSuffix(kind, "json") || isDefault && jsonStart.MatchString(body):
		return body, forJSON
	case kind == form:
		return unescapePlaceholders(body), forURL
	case strings.HasSuffix(kind, "xml"):
		return body, html.EscapeString
	case kind == "" || strings.HasPrefix(kind, "text/"):
		return body, asIs
	}
	return body, nil
}
