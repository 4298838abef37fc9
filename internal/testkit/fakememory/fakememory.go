// Package fakememory is a strict stand-in for CI-Server, written from its interface alone. A
// request that the interface does not allow fails the test.
package fakememory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"
)

const (
	// Token is the only key that the server takes.
	Token = "dummy-memory-key"
	// Profile is the owner's profile.
	Profile = "The owner keeps bees.\nThe owner lives by the sea."
)

// Message is one that a turn brought.
type Message struct{ Role, Content string }

// Server offers the intents places.find, and memory.forget, which waits for approval.
type Server struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	notes    []string
	messages []Message
	executed []string
	outage   chan struct{}
}

type object = map[string]any

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{t: t}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/health", func(http.ResponseWriter, *http.Request) {})
	for route, answer := range map[string]func(*http.Request) (int, any, error){
		"GET /api/memory/context":                always(object{"block": Profile}),
		"POST /api/memory/recall":                s.recall,
		"POST /api/memory/write":                 s.write,
		"POST /api/memory/turn":                  s.turn,
		"GET /api/agent/intents":                 always(catalog()),
		"POST /api/agent/intents/{name}/execute": s.execute,
		"/":                                      func(*http.Request) (int, any, error) { return 0, nil, errors.New("no such route") },
	} {
		mux.Handle(route, s.handler(answer))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		s.Resume()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) handler(answer func(*http.Request) (int, any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		outage := s.outage
		s.mu.Unlock()
		if outage != nil {
			<-outage
			http.Error(w, `{"message":"starting"}`, http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		status, body, err := http.StatusUnauthorized, any(object{"error": "invalid API key"}), error(nil)
		if r.Header.Get("X-Api-Key") == Token {
			status, body, err = answer(r)
		}
		if err != nil {
			s.t.Errorf("CI-Server refuses %s %s: %v", r.Method, r.URL, err)
			status, body = http.StatusBadRequest, object{"message": err.Error()}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		if body != nil {
			_ = json.NewEncoder(w).Encode(body)
		}
	}
}

// Stall leaves requests unanswered until Resume, when they get a 503.
func (s *Server) Stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = make(chan struct{})
}

// Resume ends a Stall.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage != nil {
		close(s.outage)
		s.outage = nil
	}
}

// Messages returns what turns have brought, without repeats.
func (s *Server) Messages() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages)
}

// Executed returns the name and the parameters of each intent that was asked for.
func (s *Server) Executed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.executed)
}

func (s *Server) recall(r *http.Request) (int, any, error) {
	request := struct {
		Query      string
		MaxResults int
	}{MaxResults: 5}
	if err := errors.Join(decode(r, &request), within("query", length(request.Query), 1, 2000), within("maxResults", request.MaxResults, 1, 20)); err != nil {
		return 0, nil, err
	}
	lines, block := []object{}, ""
	for i, note := range s.notes {
		if strings.Contains(note, request.Query) && len(lines) < request.MaxResults {
			lines = append(lines, object{"text": note, "voice": "owner", "ref": object{"type": "note", "id": fmt.Sprint(i), "at": "2026-01-01T00:00:00Z"}})
			block += "- " + note + "\n"
		}
	}
	return http.StatusOK, object{"block": block, "resultCount": len(lines), "lines": lines}, nil
}

func (s *Server) write(r *http.Request) (int, any, error) {
	var note struct{ Content, Title, Source, SessionID string }
	err := errors.Join(decode(r, &note), within("content", length(note.Content), 1, 10000), within("title", length(note.Title), 0, 500),
		within("source", length(note.Source), 0, 50), within("sessionId", length(note.SessionID), 0, 255))
	if err == nil {
		s.notes = append(s.notes, note.Content)
	}
	return http.StatusCreated, nil, err
}

func (s *Server) turn(r *http.Request) (int, any, error) {
	var turn struct {
		Messages            []Message
		Platform, SessionID string
	}
	if err := decode(r, &turn); err != nil || turn.Platform != "openclaw" || len(turn.Messages) == 0 {
		return 0, nil, errors.Join(err, errors.New(`a turn needs messages and the platform "openclaw"`))
	}
	before := len(s.messages)
	for _, message := range turn.Messages {
		if err := within("content", length(message.Content), 1, 4000); err != nil {
			return 0, nil, err
		}
		if message.Role != "user" && message.Role != "assistant" {
			return 0, nil, fmt.Errorf("the role %q is unknown", message.Role)
		}
		if !slices.Contains(s.messages, message) {
			s.messages = append(s.messages, message)
		}
	}
	created := len(s.messages) - before
	return http.StatusCreated, object{"created": created, "skipped": len(turn.Messages) - created}, nil
}

func always(body object) func(*http.Request) (int, any, error) {
	return func(*http.Request) (int, any, error) { return http.StatusOK, body, nil }
}

func catalog() object {
	intent := func(domain, verb, parameter string, destructive bool) object {
		return object{
			"name": domain + "." + verb, "tool": domain + "_" + verb, "domain": domain, "title": verb, "description": verb + " in " + domain,
			"parameters": object{"type": "object", "properties": object{parameter: object{"type": "string"}}},
			"privacy":    object{"access": "read", "sensitivity": "personal", "destructive": destructive, "external": false},
		}
	}
	return object{
		"version": 1,
		"domains": []object{{"key": "places", "title": "Places", "description": "Where"}, {"key": "memory", "title": "Memory", "description": "What"}},
		"intents": []object{intent("places", "find", "query", false), intent("memory", "forget", "id", true)},
	}
}

func (s *Server) execute(r *http.Request) (int, any, error) {
	parameters, err := io.ReadAll(r.Body)
	name := r.PathValue("name")
	s.executed = append(s.executed, name+" "+string(parameters))
	switch name {
	case "places.find":
		return http.StatusOK, object{"success": true, "data": []string{"the lighthouse"}, "executionTimeMs": 1}, err
	case "memory.forget":
		return http.StatusOK, object{"success": false, "executionTimeMs": 1, "error": object{
			"code": "TOOL_QUEUED", "message": "queued", "retryable": false,
			"details": object{"pendingActionId": "card-1", "expiresAt": "2099-01-01T00:00:00Z"},
		}}, err
	}
	return 0, nil, errors.New("the catalog has no such intent")
}

func decode(r *http.Request, into any) error {
	if r.Header.Get("Content-Type") != "application/json" {
		return errors.New("the body is not marked as JSON")
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// length counts as JavaScript does, which is the stricter way.
func length(text string) int { return len(utf16.Encode([]rune(text))) }

func within(field string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("%s is %d, outside %d to %d", field, n, least, most)
	}
	return nil
}
