// Package clawjson edits openclaw.json without harming what the operator put there. It works on
// bytes, so the file may be on another machine.
package clawjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
)

// Object is a JSON object.
type Object = map[string]any

// Document is a config being edited. A path is a list of object keys, which may hold dots.
// Values are Object, []any, string, bool, json.Number or nil.
type Document struct {
	source   []byte // as given
	strict   []byte // the source as plain JSON
	comments bool
	original Object
	root     Object
}

// Get returns the value at path, or nil.
func (d *Document) Get(path ...string) any {
	var value any = d.root
	for _, key := range path {
		object, _ := value.(Object)
		value = object[key]
	}
	return value
}

// String returns the text at path, or "".
func (d *Document) String(path ...string) string {
	text, _ := d.Get(path...).(string)
	return text
}

// List returns the list at path, or nil.
func (d *Document) List(path ...string) []any {
	list, _ := d.Get(path...).([]any)
	return list
}

// Keys returns the sorted keys of the object at path.
func (d *Document) Keys(path ...string) []string {
	object, _ := d.Get(path...).(Object)
	return slices.Sorted(maps.Keys(object))
}

// Is reports whether path holds value.
func (d *Document) Is(value any, path ...string) bool {
	return reflect.DeepEqual(d.Get(path...), Value(value))
}

// Set puts value at path. It makes the objects on the way, in place of anything else there.
func (d *Document) Set(value any, path ...string) {
	parent, last := d.root, len(path)-1
	for _, key := range path[:last] {
		child, isObject := parent[key].(Object)
		if !isObject {
			child = Object{}
			parent[key] = child
		}
		parent = child
	}
	parent[path[last]] = Value(value)
}

// Delete removes the value at path, if there is one.
func (d *Document) Delete(path ...string) {
	if parent, isObject := d.Get(path[:len(path)-1]...).(Object); isObject {
		delete(parent, path[len(path)-1])
	}
}

// Contains reports whether the list at path holds item.
func (d *Document) Contains(item string, path ...string) bool {
	return slices.Contains(d.List(path...), any(item))
}

// Add appends item to the list at path, unless it is there. A lone text becomes the first item.
func (d *Document) Add(item string, path ...string) {
	if lone := d.String(path...); lone != "" {
		d.Set([]string{lone}, path...)
	}
	if !d.Contains(item, path...) {
		d.Set(append(d.List(path...), item), path...)
	}
}

// Remove takes item out of the list at path.
func (d *Document) Remove(item string, path ...string) {
	if d.Contains(item, path...) {
		d.Set(slices.DeleteFunc(d.List(path...), func(other any) bool { return other == any(item) }), path...)
	}
}

// Changed reports whether the edits made a difference.
func (d *Document) Changed() bool { return !reflect.DeepEqual(d.original, d.root) }

// LosesComments reports whether Bytes drops comments that the source had.
func (d *Document) LosesComments() bool { return d.comments && d.Changed() }

// Bytes returns the source itself if nothing changed. Otherwise it returns indented JSON, with
// the source's keys in their order and new ones after them.
func (d *Document) Bytes() []byte {
	if !d.Changed() {
		return d.source
	}
	var compact, indented bytes.Buffer
	encodeLike(&compact, d.root, gjson.ParseBytes(d.strict))
	_ = json.Indent(&indented, compact.Bytes(), "", "  ") // it was just encoded
	return append(indented.Bytes(), '\n')
}

// Pad fills text with spaces to over half of an earlier size. OpenClaw takes a config that has
// halved for damaged, and puts its own older copy in its place.
func Pad(text []byte, earlierSize int) []byte {
	return slices.Concat(text, bytes.Repeat([]byte(" "), max(0, earlierSize/2+1-len(text))))
}

// encodeLike writes value with its keys in the order that they have in model.
func encodeLike(out *bytes.Buffer, value any, model gjson.Result) {
	switch value := value.(type) {
	case Object:
		var keys []string
		models := map[string]gjson.Result{}
		place := func(key string, model gjson.Result) {
			_, placed := models[key]
			if _, kept := value[key]; kept && !placed {
				keys, models[key] = append(keys, key), model
			}
		}
		for key, child := range model.ForEach {
			place(key.Str, child)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			place(key, gjson.Result{})
		}
		out.WriteByte('{')
		for i, key := range keys {
			if i > 0 {
				out.WriteByte(',')
			}
			out.Write(append(encode(key), ':'))
			encodeLike(out, value[key], models[key])
		}
		out.WriteByte('}')
	case []any:
		models := append(model.Array(), make([]gjson.Result, len(value))...)
		out.WriteByte('[')
		for i, item := range value {
			if i > 0 {
				out.WriteByte(',')
			}
			encodeLike(out, item, models[i])
		}
		out.WriteByte(']')
	default:
		out.Write(encode(value))
	}
}

// Value returns a copy of value as a Document holds it. It panics on what JSON cannot express.
func Value(value any) (plain any) {
	_ = decode(encode(value), &plain) // it was just encoded
	return plain
}

func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(out.Bytes())
}

// decode keeps numbers as they were written, so that long ids lose no digit.
func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
