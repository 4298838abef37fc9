// Package fakechat holds fakes of Matrix, Slack, Discord, signal-cli and Linq. Each is written from the
// service's own documentation and refuses what that says is refused. Each is also its owner's
// direct chat with the bot, and so a channeltest.Person.
package fakechat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/calciforge/calciforge/channels/channeltest"
)

// Object is a JSON object.
type Object = map[string]any

// Message is one of the bot's messages, as it stands now.
type Message struct {
	ID, Chat, Thread string
	Text             string            // as people see it
	Raw              string            // as it was sent
	Buttons          map[string]string // what each label sends
	File             []byte
	FileName         string
	Pings            bool // it notified a whole channel
	Previews         bool // the service would fetch its links
}

// Fault is what happens to a new message in place of being sent, in each service's own form.
type Fault int

// The faults.
const (
	Pass        Fault = iota // aims a later fault at, say, the second message
	RateLimited              // asks for a wait of a second
	Unavailable
	BadMarkup
	Blocked // the person cannot be written to
)

// Always is a number of times that lasts until Heal.
const Always = 1 << 20

type script struct {
	fault Fault
	times int
}

// service is what the fakes share. Its handlers run under mu.
type service struct {
	t      testing.TB
	mux    *http.ServeMux
	server *httptest.Server

	mu        sync.Mutex
	messages  []*Message
	files     map[string][]byte
	faults    []script
	attempts  int
	clock     time.Time
	listeners int
}

func (s *service) start(t testing.TB) {
	s.t, s.mux, s.files = t, http.NewServeMux(), map[string][]byte{}
	s.server = httptest.NewServer(s.mux)
	t.Cleanup(s.server.Close)
}

// handle serves a JSON answer, or bytes as they are.
func (s *service) handle(pattern string, handler func(w http.ResponseWriter, r *http.Request) (status int, answer any)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		status, answer := handler(w, r)
		w.WriteHeader(status)
		if data, raw := answer.([]byte); raw {
			_, _ = w.Write(data)
		} else if answer != nil {
			_ = json.NewEncoder(w).Encode(answer)
		}
	})
}

var gatewayPage = []byte("<html><body><h1>502 Bad Gateway</h1></body></html>")

func (s *service) locked(job func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job()
}

func (s *service) await(what string, holds func() bool) {
	s.t.Helper()
	channeltest.Eventually(s.t, what, func() (ok bool) {
		s.locked(func() { ok = holds() })
		return ok
	})
}

// tick returns the time, a later millisecond each time.
func (s *service) tick() time.Time {
	now := time.Now().Truncate(time.Millisecond)
	if now.After(s.clock) {
		s.clock = now
	}
	s.clock = s.clock.Add(time.Millisecond)
	return s.clock
}

func (s *service) nextFault() Fault {
	if s.attempts++; len(s.faults) == 0 {
		return Pass
	}
	next := s.faults[0].fault
	if s.faults[0].times--; s.faults[0].times == 0 {
		s.faults = s.faults[1:]
	}
	return next
}

func (s *service) find(id string) int {
	return slices.IndexFunc(s.messages, func(m *Message) bool { return m.ID == id })
}

// button returns the latest message with a button, and what the button sends.
func (s *service) button(label string) (*Message, string) {
	for _, m := range slices.Backward(s.messages) {
		if value, ok := m.Buttons[label]; ok {
			return m, value
		}
	}
	s.t.Fatalf("no button is labelled %q", label)
	return nil, ""
}

func (s *service) keep(data []byte) (id string) {
	id = fmt.Sprint(1000 + len(s.files))
	s.files[id] = data
	return id
}

// URL is the fake's address.
func (s *service) URL() string { return s.server.URL }

// Fail applies a fault to the next new messages, after those scripted before it.
func (s *service) Fail(times int, fault Fault) {
	s.locked(func() { s.faults = append(s.faults, script{fault, times}) })
}

// Heal drops all faults.
func (s *service) Heal() { s.locked(func() { s.faults = nil }) }

// Attempts counts the tries to send a new message.
func (s *service) Attempts() (count int) {
	s.locked(func() { count = s.attempts })
	return count
}

// AwaitDisconnect waits until the service has noticed that the bot is gone.
func (s *service) AwaitDisconnect() {
	s.await("the bot is gone", func() bool { return s.listeners == 0 })
}

// Messages returns the bot's messages in all chats.
func (s *service) Messages() (messages []Message) {
	s.locked(func() {
		for _, m := range s.messages {
			messages = append(messages, *m)
		}
	})
	return messages
}

// Shown implements channeltest.Person.
func (s *service) Shown() (shown []channeltest.Shown) {
	for _, m := range s.Messages() {
		shown = append(shown, channeltest.Shown{Text: m.Text, File: m.File})
	}
	return shown
}

func length(text string) int { return len(utf16.Encode([]rune(text))) }

func within(text string, limit int) bool {
	return strings.TrimSpace(text) != "" && length(text) <= limit
}

func encode(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// with returns base with fields laid over it.
func with(base, fields Object) Object {
	all := maps.Clone(base)
	maps.Copy(all, fields)
	return all
}

// pageOf cuts a list at a cursor. Its pages are shorter than asked, as the services' may be.
func pageOf[T any](all []T, cursor string) (page []T, next string) {
	const size = 3
	from, _ := strconv.Atoi(cursor)
	if from = min(from, len(all)); from+size < len(all) {
		return all[from : from+size], strconv.Itoa(from + size)
	}
	return append([]T{}, all[from:]...), ""
}
