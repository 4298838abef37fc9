// Package payload holds request bodies, and reads and edits their top level in place.
// Nothing is decoded and encoded again, so whatever routing leaves alone arrives as it was sent.
package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxFields = 256

// Request is a JSON object whose top-level fields have been located.
type Request struct {
	*Buffer
	fields []field
	open   int // the index after the opening brace
}

type field struct {
	key        string
	start, end int // of its value
}

// Parse locates the fields of the object in buffer. It refuses keys that repeat, in any
// spelling, because the gateway and the provider might each believe a different one.
func Parse(buffer *Buffer) (*Request, error) {
	data := buffer.Bytes
	i := skipSpace(data, len(data)-len(bytes.TrimPrefix(data, []byte("\ufeff"))))
	if !isAt(data, i, '{') {
		return nil, errors.New("the body must be a JSON object")
	}
	r := &Request{Buffer: buffer, open: i + 1, fields: make([]field, 0, 12)}
	for i = skipSpace(data, i+1); !isAt(data, i, '}'); {
		if len(r.fields) > 0 {
			if !isAt(data, i, ',') {
				return nil, malformed(i)
			}
			i = skipSpace(data, i+1)
		}
		next, ok := fieldAt(data, i)
		switch {
		case !ok:
			return nil, malformed(i)
		case len(r.fields) == maxFields:
			return nil, fmt.Errorf("the body has more than %d top-level fields", maxFields)
		case slices.ContainsFunc(r.fields, func(f field) bool { return strings.EqualFold(f.key, next.key) }):
			return nil, fmt.Errorf("the body has the field %.64q twice", next.key)
		}
		r.fields = append(r.fields, next)
		i = skipSpace(data, next.end)
	}
	if i = skipSpace(data, i+1); i < len(data) {
		return nil, malformed(i)
	}
	return r, nil
}

func malformed(at int) error { return fmt.Errorf("the body is not valid JSON, from byte %d on", at) }

func fieldAt(data []byte, i int) (f field, ok bool) {
	if !isAt(data, i, '"') {
		return f, false
	}
	end := endOfString(data, i)
	if end < 0 {
		return f, false
	}
	f.key, ok = unquote(data[i:end])
	colon := skipSpace(data, end)
	f.start = skipSpace(data, colon+1)
	f.end = endOfValue(data, f.start)
	return f, ok && isAt(data, colon, ':') && f.end > 0
}

func unquote(quoted []byte) (string, bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1]), true
	}
	var text string
	err := json.Unmarshal(quoted, &text)
	return text, err == nil
}

func (r *Request) find(key string) int {
	return slices.IndexFunc(r.fields, func(f field) bool { return f.key == key })
}

func (r *Request) raw(key string) []byte {
	if i := r.find(key); i >= 0 {
		return r.Bytes[r.fields[i].start:r.fields[i].end]
	}
	return nil
}

// Has reports whether the field is there and not null.
func (r *Request) Has(key string) bool {
	raw := r.raw(key)
	return raw != nil && string(raw) != "null"
}

// Text returns a field that is a string, or "".
func (r *Request) Text(key string) (text string) {
	if raw := r.raw(key); isAt(raw, 0, '"') {
		text, _ = unquote(raw)
	}
	return text
}

// Int returns a field that is a number, within 0 and 2^31, or 0.
func (r *Request) Int(key string) int {
	return int(min(max(gjson.ParseBytes(r.raw(key)).Float(), 0), 1<<31-1))
}

// True reports whether the field is true.
func (r *Request) True(key string) bool { return string(r.raw(key)) == "true" }

// Edit gives a top-level field a new value, which is JSON.
type Edit struct {
	Key   string
	Value []byte
}

// With is the request, which must have a field already, with edits made.
func (r *Request) With(edits ...Edit) Body {
	parts := append(make([][]byte, 0, 2+2*len(edits)), r.Bytes[r.open-1:r.open])
	for _, edit := range edits {
		if r.find(edit.Key) < 0 {
			parts = append(parts, fmt.Appendf(nil, "%q:%s,", edit.Key, edit.Value))
		}
	}
	from := r.open
	for _, f := range r.fields {
		if i := slices.IndexFunc(edits, func(e Edit) bool { return e.Key == f.key }); i >= 0 {
			parts, from = append(parts, r.Bytes[from:f.start], edits[i].Value), f.end
		}
	}
	return Body{r.Buffer, append(parts, r.Bytes[from:])}
}
