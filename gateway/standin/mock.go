// Package standin holds the backends that take a provider's place in tests. Each is an
// http.RoundTripper, so its answers go the same way through the gateway as a real one's.
package standin

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
)

const (
	mockModel  = "mock"
	jsonType   = "application/json"
	streamType = "text/event-stream"
)

type object = map[string]any

// Mock answers "mock: " and the last message's text, and counts a token for each word.
type Mock struct{}

// RoundTrip implements http.RoundTripper.
func (Mock) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/models" {
		return answer(object{"object": "list", "data": []object{{"id": mockModel}}}), nil
	}
	body, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	if !json.Valid(body) {
		return refusal(http.StatusBadRequest, "bad_request", "the body is not valid JSON"), nil
	}
	request := gjson.ParseBytes(body)
	prompt := lastText(request.Get("messages")) + lastText(request.Get("input"))
	m := mockTurn{model: request.Get("model").Str, stream: request.Get("stream").Bool(), text: "mock: " + prompt}
	m.in, m.out = len(strings.Fields(prompt)), len(strings.Fields(m.text))
	switch r.URL.Path {
	case "/chat/completions":
		return m.chat(), nil
	case "/responses":
		return m.responses(), nil
	case "/messages":
		return m.messages(), nil
	case "/messages/count_tokens":
		return answer(object{"input_tokens": m.in}), nil
	case "/embeddings":
		return m.embeddings(request), nil
	}
	return refusal(http.StatusNotFound, "not_found", "the mock backend does not serve "+r.URL.Path), nil
}

// lastText digs the last piece of text out of a conversation in any protocol.
func lastText(value gjson.Result) (text string) {
	switch {
	case value.IsArray():
		for _, item := range value.Array() {
			if found := lastText(item); found != "" {
				text = found
			}
		}
		return text
	case value.IsObject():
		return value.Get("text").Str + lastText(value.Get("content"))
	}
	return value.Str
}

type mockTurn struct {
	model, text string
	stream      bool
	in, out     int
}

func (m mockTurn) chat() *http.Response {
	head := func(kind string, choice object) object {
		choice["index"] = 0
		return object{"id": "chatcmpl-mock", "object": kind, "created": 0, "model": m.model, "choices": []object{choice}}
	}
	usage := openai.Usage{PromptTokens: m.in, CompletionTokens: m.out, TotalTokens: m.in + m.out}
	if !m.stream {
		whole := head("chat.completion", object{"message": object{"role": "assistant", "content": m.text}, "finish_reason": "stop"})
		whole["usage"] = usage
		return answer(whole)
	}
	var chunks []object
	for word := range strings.SplitAfterSeq(m.text, " ") {
		chunks = append(chunks, head("chat.completion.chunk", object{"delta": object{"role": "assistant", "content": word}, "finish_reason": nil}))
	}
	last := head("chat.completion.chunk", object{"delta": object{}, "finish_reason": "stop"})
	last["usage"] = usage
	return respond(http.StatusOK, streamType, events(append(chunks, last)...)+"data: [DONE]\n\n")
}

func (m mockTurn) responses() *http.Response {
	item := func(content ...object) object {
		return object{"type": "message", "id": "msg_mock", "role": "assistant", "content": append([]object{}, content...)}
	}
	part := func(text string) object {
		return object{"type": "output_text", "text": text, "annotations": []object{}}
	}
	response := func(status string, output ...object) object {
		return object{"id": "resp_mock", "object": "response", "model": m.model, "status": status, "output": append([]object{}, output...)}
	}
	whole := response("completed", item(part(m.text)))
	whole["usage"] = object{"input_tokens": m.in, "output_tokens": m.out, "total_tokens": m.in + m.out}
	if !m.stream {
		return answer(whole)
	}
	return respond(http.StatusOK, streamType, events(
		object{"type": "response.created", "response": response("in_progress")},
		object{"type": "response.output_item.added", "output_index": 0, "item": item()},
		object{"type": "response.content_part.added", "item_id": "msg_mock", "output_index": 0, "content_index": 0, "part": part("")},
		object{"type": "response.output_text.delta", "item_id": "msg_mock", "output_index": 0, "content_index": 0, "delta": m.text},
		object{"type": "response.output_item.done", "output_index": 0, "item": item(part(m.text))},
		object{"type": "response.completed", "response": whole},
	))
}

func (m mockTurn) messages() *http.Response {
	usage := object{"input_tokens": m.in, "output_tokens": m.out}
	message := object{"id": "msg_mock", "type": "message", "role": "assistant", "model": m.model, "content": []object{}, "usage": usage}
	if !m.stream {
		message["content"], message["stop_reason"] = []object{{"type": "text", "text": m.text}}, "end_turn"
		return answer(message)
	}
	return respond(http.StatusOK, streamType, events(
		object{"type": "message_start", "message": message},
		object{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}},
		object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": m.text}},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": "end_turn"}, "usage": usage},
		object{"type": "message_stop"},
	))
}

// embeddings gives equal inputs equal vectors.
func (m mockTurn) embeddings(request gjson.Result) *http.Response {
	var data []object
	for i, input := range request.Get("input").Array() {
		digest, vector := sha256.Sum256([]byte(input.String())), make([]float32, 8)
		for j := range vector {
			vector[j] = float32(digest[j])/128 - 1
		}
		entry := object{"object": "embedding", "index": i, "embedding": vector}
		if request.Get("encoding_format").Str == "base64" {
			entry["embedding"], _ = binary.Append(nil, binary.LittleEndian, vector)
		}
		data = append(data, entry)
	}
	return answer(object{"object": "list", "model": m.model, "data": data, "usage": openai.Usage{PromptTokens: m.in, TotalTokens: m.in}})
}

func events(list ...object) string {
	var text strings.Builder
	for _, event := range list {
		if kind, named := event["type"]; named {
			fmt.Fprintf(&text, "event: %s\n", kind)
		}
		fmt.Fprintf(&text, "data: %s\n\n", encode(event))
	}
	return text.String()
}

func encode(value object) string {
	data, _ := json.Marshal(value) // plain values always encode
	return string(data)
}

func answer(value object) *http.Response { return respond(http.StatusOK, jsonType, encode(value)) }

func refusal(status int, code, message string) *http.Response {
	return respond(status, jsonType, encode(object{"error": object{"message": message, "type": code, "code": code}}))
}

func respond(status int, contentType, body string) *http.Response {
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {contentType}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}

func readRequest(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	defer r.Body.Close()
	return io.ReadAll(r.Body)
}
