package clawjson_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/openclaw/clawjson"
)

func parse(t rapid.TB, text string) *clawjson.Document {
	t.Helper()
	doc, err := clawjson.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return doc
}

func TestAnEditKeepsTheOperatorsValuesInTheirOrder(t *testing.T) {
	doc := parse(t, "\ufeff// mine\r\n{zeta: 'it\\'s <\\x41>', /* id */ größe: 12345678901234567890, url: \"http://a/*b*/\",\r\n"+
		" n: [0x10, .5, +1, {y: 1, x: 2},], plugins: 7,}")
	doc.Set(true, "plugins", "entries", "a.b", "enabled")
	var compact bytes.Buffer
	if err := json.Compact(&compact, doc.Bytes()); err != nil {
		t.Fatal(err)
	}
	want := `{"zeta":"it's <A>","größe":12345678901234567890,"url":"http://a/*b*/","n":[16,0.5,1,{"y":1,"x":2}],` +
		`"plugins":{"entries":{"a.b":{"enabled":true}}}}`
	if compact.String() != want || !doc.LosesComments() {
		t.Errorf("got %s, loses comments: %v", &compact, doc.LosesComments())
	}
}

func TestAnEditThatChangesNothingLeavesTheBytes(t *testing.T) {
	const text = "{ // why\n port: 1, allow: ['a'] }"
	doc := parse(t, text)
	doc.Set(1, "port")
	doc.Add("a", "allow")
	doc.Remove("a", "deny")
	doc.Delete("port", "below")
	if doc.Changed() || doc.LosesComments() || string(doc.Bytes()) != text {
		t.Errorf("got %s", doc.Bytes())
	}
}

func TestSlashesInTextAreNoComment(t *testing.T) {
	doc := parse(t, `{url: 'http://a', "glob": "/*.md */"}`)
	if doc.Set(1, "n"); doc.LosesComments() {
		t.Error("it found a comment")
	}
}

func TestBrokenFilesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"/* a\nb */ {\n a: 1\n b: 2}": "line 4", "{a: 'open}": "line 1", "{} {}": "line 1", "{,}": "line 1", "{a: NaN}": "line 1",
		"{a: 1": "end of JSON", "[]": "must be an object", "null": "must be an object", strings.Repeat("[", 20000): "depth",
	} {
		if _, err := clawjson.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestEditsSurviveWritingAndConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		doc := parse(t, rapid.SampledFrom([]string{"", "// only\n", "{a: {b: [1]}, c: 'x'}"}).Draw(t, "source"))
		path := rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.String()), 1, 4).Draw(t, "path")
		item := rapid.String().Draw(t, "item")
		doc.Add(item, path...)
		again := parse(t, string(doc.Bytes()))
		if again.Add(item, path...); again.Changed() || !again.Is(doc.Get()) {
			t.Fatalf("%s became %s", doc.Bytes(), again.Bytes())
		}
	})
}
