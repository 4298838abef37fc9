// Package faketelegram is a strict stand-in for Telegram's Bot API, written from
// https://core.telegram.org/bots/api. A test writes to the bot as a Person, and reads what
// that person's chat shows. It has no rate limits of its own: script them with Fail.
package faketelegram

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// The one bot that the server knows.
const (
	Token   = "7000001:AAFakeTokenOfTheTestBot_0123456789-x"
	BotID   = 7000001
	BotName = "forge_test_bot"
)

// Download is the method name under which file downloads are counted and faulted.
const Download = "download"

const patience = 30 * time.Second

type object = map[string]any

// Server is a Bot API server on loopback.
type Server struct {
	URL  string // the value for api_url
	http *httptest.Server

	mu       sync.Mutex
	changed  signal // after any call
	queue    queue
	chats    map[int64]*chat
	files    map[string][]byte
	taps     map[string]bool // by id, whether it was answered
	faults   map[string][]scripted
	calls    map[string]int
	commands []string
	serial   int
}

// New starts a server, which the caller closes.
func New() *Server {
	s := &Server{
		queue: queue{next: 500_000}, chats: map[int64]*chat{}, files: map[string][]byte{},
		taps: map[string]bool{}, faults: map[string][]scripted{}, calls: map[string]int{},
	}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.http.URL
	return s
}

// Start starts a server for the length of a test.
func Start(t testing.TB) *Server {
	s := New()
	t.Cleanup(s.Close)
	return s
}

// Close ends all calls and stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// Config returns a [[channels]] table that points at the server.
func (s *Server) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"telegram\"\nenabled = true\nbot_token = %q\napi_url = %q\n", Token, s.URL)
}

// Calls counts the calls of a method so far, refused ones too.
func (s *Server) Calls(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

// Menu returns the names in the bot's command menu.
func (s *Server) Menu() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commands
}

// WaitFor checks done after every call to the server, and fails the test if it stays false.
func (s *Server) WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for {
		s.mu.Lock()
		changed := s.changed.wait()
		s.mu.Unlock()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			t.Fatalf("Telegram never saw %s", what)
		}
	}
}

// signal wakes all who wait. Its owner's lock guards it.
type signal struct{ waiters chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.waiters == nil {
		s.waiters = make(chan struct{})
	}
	return s.waiters
}

func (s *signal) fire() {
	if s.waiters != nil {
		close(s.waiters)
		s.waiters = nil
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	method, isCall := strings.CutPrefix(r.URL.Path, "/bot"+Token+"/")
	path, isDownload := strings.CutPrefix(r.URL.Path, "/file/bot"+Token+"/files/")
	if isDownload {
		method = Download
	} else if !isCall {
		Unauthorized.write(w)
		return
	}
	call, err := readCall(r)
	if err != nil {
		BadRequest(err.Error()).write(w)
		return
	}
	if fault := s.nextFault(method); fault.strike(w, r) {
		return
	}
	var result any
	var refusal *Fault
	switch method {
	case Download:
		s.download(w, path)
		return
	case "getUpdates":
		result, refusal = s.getUpdates(r.Context(), call)
	default:
		result, refusal = s.dispatch(method, call)
	}
	if refusal != nil {
		refusal.write(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"ok": true, "result": result})
}

func (s *Server) download(w http.ResponseWriter, id string) {
	s.mu.Lock()
	data, ok := s.files[id]
	s.mu.Unlock()
	if !ok {
		notFound.write(w)
		return
	}
	_, _ = w.Write(data)
}

// call holds a request's parameters as text, whichever encoding carried them.
type call struct {
	values  map[string]string
	uploads map[string]Upload
}

func readCall(r *http.Request) (call, error) {
	c := call{values: map[string]string{}}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		var fields map[string]json.RawMessage
		body, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(body, &fields) != nil {
			return c, fmt.Errorf("can't parse JSON object of %d bytes", len(body))
		}
		for key, raw := range fields {
			text := string(raw)
			if raw[0] == '"' {
				_ = json.Unmarshal(raw, &text)
			}
			c.values[key] = text
		}
		return c, nil
	}
	_ = r.ParseMultipartForm(2 * maxUpload) // it parses the other encodings too
	for key := range r.Form {
		c.values[key] = r.Form.Get(key)
	}
	c.uploads = map[string]Upload{}
	for _, key := range []string{"photo", "document"} {
		if file, header, err := r.FormFile(key); err == nil {
			data, err := io.ReadAll(file)
			if _ = file.Close(); err != nil {
				return c, err
			}
			c.uploads[key] = Upload{Kind: key, Name: header.Filename, Data: data}
		}
	}
	return c, nil
}
