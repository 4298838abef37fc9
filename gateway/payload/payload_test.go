package payload_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/gateway/payload"
)

func value(depth int) *rapid.Generator[any] {
	text := rapid.StringOf(rapid.SampledFrom([]rune("\"\\{}[],: \nué語😀")))
	kinds := []*rapid.Generator[any]{text.AsAny(), rapid.Float64Range(-1e30, 1e30).AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil)}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(value(depth-1), 1, 3).AsAny(), rapid.MapOfN(text, value(depth-1), 1, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func estimator(strategy string) *payload.Estimator {
	e := &payload.Estimator{}
	e.Defaults()
	e.Strategy = strategy
	return e
}

func TestEditsAgreeWithAFullDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SampledFrom([]string{"model", "thinking", "messages", `a"b`, `c\`, "é"})
		want := rapid.MapOfN(keys, value(3), 1, 6).Draw(t, "object")
		data, _ := json.MarshalIndent(want, "", rapid.SampledFrom([]string{"", " ", "\t\r"}).Draw(t, "indent"))
		request, err := payload.Parse(payload.Hold(data))
		if err != nil {
			t.Fatal(err)
		}
		body := request.With(payload.Edit{Key: "thinking", Value: []byte("true")}, payload.Edit{Key: "model", Value: []byte(`"new"`)})
		reader, _ := body.Open()
		edited, _ := io.ReadAll(reader)
		want["thinking"], want["model"] = true, "new"
		var got map[string]any
		if err := json.Unmarshal(edited, &got); err != nil || !reflect.DeepEqual(got, want) || body.Len() != int64(len(edited)) {
			t.Fatalf("%s became %s (%v)", data, edited, err)
		}
		if _, err := payload.Parse(payload.Hold(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")])); err == nil {
			t.Fatal("a body that was cut short was accepted")
		}
	})
}

func TestAnyBodyIsRefusedOrReadAsAProviderWould(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"model":"a",`, `"Model":"b",`, `"mod\u0065l":"c",`, `"messages":[`, `"x":`, `"`, `\`, `\u`, `{`, `}`, `]`, `,`, `1`})
	rapid.Check(t, func(t *rapid.T) {
		data := []byte("{" + strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "pieces"), "") + `"z":0}`)
		request, err := payload.Parse(payload.Hold(data))
		if err != nil {
			return
		}
		estimator("auto").Input(request)
		var provider struct{ Model string }
		if model := request.Text("model"); model != "" && json.Unmarshal(data, &provider) == nil && provider.Model != model {
			t.Fatalf("%s: we read %q, and a provider %q", data, model, provider.Model)
		}
	})
}

func estimate(t rapid.TB, strategy, content string) int {
	request, err := payload.Parse(payload.Hold([]byte(`{"messages":[{"role":"user","content":` + content + `}]}`)))
	if err != nil {
		t.Fatal(err)
	}
	return estimator(strategy).Input(request)
}

func TestEstimatesFollowTheDocumentedFormula(t *testing.T) {
	const fixed = 16 + 4
	for _, c := range []struct {
		strategy, content string
		want              int
	}{
		{"char_ratio", `"` + strings.Repeat("é", 997) + `"`, fixed + 315}, // 1001 characters ÷ 3.5 × 1.1
		{"byte_ratio", `"` + strings.Repeat("é", 997) + `"`, fixed + 733}, // 1998 bytes ÷ 3 × 1.1
		{"auto", `"` + strings.Repeat("語", 1000) + `"`, fixed + 1102},     // a token each, and the role
		{"auto", `[{"type":"image_url","image_url":{"url":"data:` + strings.Repeat("A", 9000) + `"}}]`, fixed + 512 + 2},
	} {
		if got := estimate(t, c.strategy, c.content); got != c.want {
			t.Errorf("%s of %.30s: got %d, want %d", c.strategy, c.content, got, c.want)
		}
	}
}

func TestEscapingDoesNotChangeAnEstimate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.SampledFrom([]rune("abu\\\"\né€語😀"))).Draw(t, "text")
		plain, _ := json.Marshal(text)
		var escaped strings.Builder
		for _, unit := range utf16.Encode([]rune(text)) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
		for _, strategy := range []string{"auto", "char_ratio", "byte_ratio"} {
			if a, b := estimate(t, strategy, string(plain)), estimate(t, strategy, `"`+escaped.String()+`"`); a != b {
				t.Fatalf("%s: %d plain, %d escaped", strategy, a, b)
			}
		}
	})
}

func TestABodyOfUnknownLengthIsReadUpToItsLimit(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 10_000)
	buffer, err := payload.Read(iotest.HalfReader(bytes.NewReader(data)), -1, int64(len(data)))
	if err != nil || !bytes.Equal(buffer.Bytes, data) {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := payload.Read(bytes.NewReader(data), -1, int64(len(data)-1)); !errors.Is(err, payload.ErrTooLarge) {
		t.Errorf("over the limit: %v", err)
	}
}

func TestAReaderKeepsItsBytesAfterTheOwnerHasLeft(t *testing.T) {
	read := func(letter string) *payload.Buffer {
		buffer, _ := payload.Read(strings.NewReader(strings.Repeat(letter, 100_000)), 100_000, 1<<20)
		return buffer
	}
	first := read("a")
	reader, _ := first.Whole().Open()
	first.Release()
	read("b")
	if got, _ := io.ReadAll(reader); string(got) != strings.Repeat("a", 100_000) {
		t.Errorf("got %.20s", got)
	}
}

func BenchmarkAgentRequest(b *testing.B) {
	source := strings.Repeat(`def price(order):\n    if order[\"currency\"] != \"€\":\n        raise ValueError(order)\n    return sum(line.amount for line in order.lines)\n\n`, 20)
	data := []byte(`{"messages":[` + strings.Repeat(`{"role":"tool","content":"`+source+`"},`, 70) + `{}],"model":"m"}`)
	request, _ := payload.Parse(payload.Hold(data))
	for name, run := range map[string]func(){
		"parse":    func() { _, _ = payload.Parse(payload.Hold(data)) },
		"estimate": func() { estimator("auto").Input(request) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
