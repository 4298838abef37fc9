package wire_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/gateway/wire"
)

const (
	text = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1700000000,"model":"large-model",` +
		`"choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}]}` + "\n\n"
	stop = `data: {"choices":[{"delta":{}, "finish_reason" : "stop"}]}` + "\n\n"
)

func drain(stream *wire.Stream) (passed string, err error) {
	for err == nil {
		var events []byte
		events, err = stream.Next()
		passed += string(events)
	}
	return passed, err
}

func TestHowAStreamIsCutMakesNoDifference(t *testing.T) {
	tricky := `data: {"choices":[{"delta":{"content":"\"error\":{\"a\":1},\"finish_reason\":\"stop\" [DONE]","error":1}}],"error":null}` + "\n\n"
	split := "data: {\"choices\":[{\"delta\":\ndata: {\"content\":\"x\"}}]}\n\n"
	long := strings.Replace(text, "word", strings.Repeat("w", 70_000), 1)
	rapid.Check(t, func(t *rapid.T) {
		events := rapid.SliceOf(rapid.SampledFrom([]string{text, tricky, split, long, ": alive\n"})).Draw(t, "events")
		whole := strings.Join(events, "")
		content := int64(len(events) - strings.Count(whole, ": alive"))
		finished := rapid.Bool().Draw(t, "finished")
		if finished {
			whole += stop
			content += min(content, 1)
		}
		if rapid.Bool().Draw(t, "CRLF") {
			whole = strings.ReplaceAll(whole, "\n", "\r\n")
		}
		var pieces []io.Reader
		for rest := whole + text[:rapid.IntRange(0, len(text)-3).Draw(t, "torn")]; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		stream := wire.NewStream(wire.Chat, io.MultiReader(pieces...), 1)
		if passed, _ := drain(stream); passed != whole || stream.Finished() != finished || stream.Failure != "" || stream.Content != content {
			t.Fatalf("passed %d of %d bytes, finished %t, failure %q, content %d", len(passed), len(whole), stream.Finished(), stream.Failure, stream.Content)
		}
	})
}

func TestTokensAreReadInEveryDialect(t *testing.T) {
	for _, c := range []struct {
		protocol wire.Protocol
		data     []string
	}{
		{wire.Chat, []string{`{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":4}}}`}},
		{wire.Chat, []string{`{"choices":[{"usage": {"prompt_tokens":10,"completion_tokens":5,"cached_tokens":4}}]}`}},
		{wire.Chat, []string{`{"usage":{"prompt_tokens":10,"completion_tokens":1}}`, `{"usage":{"prompt_tokens":10,"completion_tokens":5,"cache_read_input_tokens":4}}`}},
		{wire.Responses, []string{`{"type":"response.completed","response":{"usage":{"input_tokens":10,"output_tokens":5,"input_tokens_details":{"cached_tokens":4}}}}`}},
		{wire.Messages, []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_creation_input_tokens":5,"cache_read_input_tokens":4,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"output_tokens":5}}`,
		}},
	} {
		stream := wire.NewStream(c.protocol, strings.NewReader("data:"+strings.Join(c.data, "\n\ndata:")), 1)
		if _, _ = drain(stream); stream.Tokens != (wire.Tokens{Input: 10, Cached: 4, Output: 5}) {
			t.Errorf("%s: got %+v", c.data, stream.Tokens)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessEventIsRefused(t *testing.T) {
	if _, err := drain(wire.NewStream(wire.Chat, endless{}, 1)); !errors.Is(err, wire.ErrEventTooLong) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkStreamOf200Chunks(b *testing.B) {
	events := strings.Repeat(text, 200) + stop
	for b.Loop() {
		stream := wire.NewStream(wire.Chat, strings.NewReader(events), 1)
		for err := error(nil); err == nil; {
			_, err = stream.Next()
		}
		stream.Release()
	}
}
