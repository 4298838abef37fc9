// Package fakemodel is a scripted model on loopback that real agents accept. It serves
// .../chat/completions, .../responses and .../messages, streamed or not.
//
// Its answer is "ECHO[<last user text>] prior=<earlier user turns> images=<n>", unless that
// text holds some of these words. Braces nest, and tool calls are made in order, one a request,
// whether or not the agent offered the tool. The answer is then "TOOL_RESULT[<their output>]".
//
//	RUN{command}        call the agent's shell tool
//	ESC{command}        the same, asking Codex to leave its sandbox
//	READ{path}          call its tool that reads a file
//	WRITE{path text}    call its tool that creates a file
//	TOOL{name {json}}   call any tool
//	SAY{text}           answer with exactly this
//	SLOW{seconds}       first stream "tick " four times a second
//	BURST{n}            first stream "x " n times
//	CUT{}               stop at the output limit
//	DROP{}              break the connection before the end
//	FAIL{status}        answer with this HTTP status; FAIL{429,2} adds Retry-After: 2
//	LIMIT{unix time}    report a subscription limit that resets then
package fakemodel

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// What every answer reports as its usage.
const (
	InputTokens  = 10
	OutputTokens = 5
)

// Model is an http.Handler that records what it is asked. The zero value is ready.
type Model struct {
	// URL is set by Start, and has no "/v1".
	URL string

	mu       sync.Mutex
	requests []Request
}

// Start serves a Model until the test ends.
func Start(t testing.TB) *Model {
	model := &Model{}
	server := httptest.NewServer(model)
	model.URL = server.URL
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return model
}

// Requests returns the requests for an answer so far.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Saw reports whether text, which must need no escaping in JSON, was in any request.
func (m *Model) Saw(text string) bool {
	return slices.ContainsFunc(m.Requests(), func(r Request) bool { return strings.Contains(r.Body, text) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	api := path[strings.LastIndexByte(path, '/')+1:]
	answer, known := formats[api]
	switch {
	case r.Header.Get("Upgrade") != "":
		sendJSON(w, http.StatusUpgradeRequired, apiError("invalid_request_error", "no WebSocket here"))
	case api == "models":
		sendJSON(w, http.StatusOK, object{"object": "list", "data": []object{{"id": "fake", "object": "model"}}})
	case api == "count_tokens":
		sendJSON(w, http.StatusOK, object{"input_tokens": InputTokens})
	case !known || r.Method != http.MethodPost:
		sendJSON(w, http.StatusNotFound, apiError("not_found_error", "no such path"))
	default:
		body, err := io.ReadAll(r.Body)
		if err != nil || !json.Valid(body) {
			sendJSON(w, http.StatusBadRequest, apiError("invalid_request_error", "the body is not JSON"))
			return
		}
		request := readRequest(r, string(body))
		m.mu.Lock()
		m.requests = append(m.requests, request)
		m.mu.Unlock()
		if script := readScript(request.Prompt); !script.refuse(w) {
			answer(newReply(r.Context(), w, request, script))
		}
	}
}

type object = map[string]any

func apiError(kind, message string) object {
	return object{"type": "error", "error": object{"type": kind, "message": message}}
}

func sendJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
