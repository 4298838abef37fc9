// Package mock is a channel for scripts and tests, driven over HTTP on loopback.
package mock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
)

const (
	maxBody = 8 * channels.MaxTextSize
	// maxRecords is how many messages each way GET /messages remembers at least.
	maxRecords = 1000
)

// Config is a mock channel's own keys.
type Config struct {
	// Port is the control API's port on 127.0.0.1. The default is 9090.
	Port int `toml:"control_port"`
	// Token, if set, is required as a bearer token. Without it any local user can write as anyone.
	Token config.Credential `toml:"control_token"`
}

type record struct {
	ID        string    `json:"id"`
	InReplyTo string    `json:"in_reply_to,omitempty"`
	Sender    string    `json:"sender,omitempty"`
	Recipient string    `json:"recipient,omitempty"`
	Text      string    `json:"text"`
	Timestamp time.Time `json:"timestamp"`
}

// exchange gathers the answer to one POST /send.
type exchange struct {
	texts  []string
	failed bool
	done   chan struct{}
}

type channel struct {
	cfg Config
	log *slog.Logger

	mu             sync.Mutex
	waiting        map[string]*exchange // by message id
	sent, received []record
}

// New makes the channel.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	c := &channel{cfg: Config{Port: 9090}, log: log, waiting: map[string]*exchange{}}
	cfg.Decode(&c.cfg)
	if c.cfg.Port < 1 || c.cfg.Port > 65535 {
		cfg.Errorf("control_port", "must be from 1 to 65535, not %d", c.cfg.Port)
	}
	return c
}

func (c *channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{TrustedSenders: true, SenderIsChat: true}
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	token, err := c.cfg.Token.Resolve()
	if err != nil {
		return err
	}
	listener, err := listen.Open(net.JoinHostPort("127.0.0.1", strconv.Itoa(c.cfg.Port)), token != "", "control_token")
	if err != nil {
		return err
	}
	inbox.Health(nil)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /send", func(w http.ResponseWriter, r *http.Request) { c.receive(ctx, inbox, w, r) })
	mux.HandleFunc("GET /messages", c.list)
	mux.HandleFunc("POST /clear", c.clear)
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { respond(w, http.StatusOK, "healthy", nil) })
	return listen.Serve(ctx, listener, listen.Guard(token, mux), c.log)
}

func respond(w http.ResponseWriter, status int, message string, data any) {
	respondWith(w, status, status == http.StatusOK, message, data)
}

func respondWith(w http.ResponseWriter, status int, success bool, message string, data any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Success bool   `json:"success"`
		Message string `json:"message"`
		Data    any    `json:"data"`
	}{success, message, data})
}

func (c *channel) receive(ctx context.Context, inbox channels.Inbox, w http.ResponseWriter, r *http.Request) {
	var body struct {
		Sender string `json:"sender"`
		Text   string `json:"text"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		respond(w, http.StatusRequestEntityTooLarge, channels.TextTooLong, nil)
		return
	} else if err != nil || body.Sender == "" {
		respond(w, http.StatusBadRequest, `the body must be JSON such as {"sender": "owner", "text": "hello"}`, nil)
		return
	}
	message := channels.Incoming{ID: uuid.Must(uuid.NewV7()).String(), Sender: body.Sender, Address: channels.Address{Chat: body.Sender}, Text: body.Text}
	if _, known := inbox.Identify(body.Sender); !known {
		_ = inbox.Receive(r.Context(), "", message) // logs the stranger
		respond(w, http.StatusForbidden, fmt.Sprintf("the sender %q is neither an id nor a mock alias in [[identities]]", body.Sender), nil)
		return
	}
	answer := c.expect(message)
	defer c.forget(message.ID)
	if err := inbox.Receive(r.Context(), "", message); err != nil {
		respond(w, http.StatusServiceUnavailable, "the message was not stored: "+err.Error(), nil)
		return
	}
	select {
	case <-answer.done:
		outcome := "answered"
		if answer.failed {
			outcome = "not answered"
		}
		respondWith(w, http.StatusOK, !answer.failed, outcome, map[string]string{"message_id": message.ID, "response": strings.Join(answer.texts, "\n\n")})
	case <-ctx.Done():
		respond(w, http.StatusServiceUnavailable, "shutting down; the message is stored, and runs after the restart", map[string]string{"message_id": message.ID})
	case <-r.Context().Done():
	}
}

func (c *channel) expect(message channels.Incoming) *exchange {
	answer := &exchange{done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[message.ID] = answer
	c.received = remember(c.received, record{ID: message.ID, Sender: message.Sender, Text: message.Text})
	return answer
}

func (c *channel) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
}

func remember(records []record, next record) []record {
	if len(records) == 2*maxRecords {
		records = append([]record(nil), records[maxRecords:]...)
	}
	next.Timestamp = time.Now()
	return append(records, next)
}

// Send ends a waiting request at the last message, or at an approval that only another can settle.
func (c *channel) Send(_ context.Context, message channels.Outgoing) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	about := message.About
	id := uuid.Must(uuid.NewV7()).String()
	c.sent = remember(c.sent, record{ID: id, InReplyTo: about.Source, Recipient: message.Address.Chat, Text: message.Text})
	if answer, ok := c.waiting[about.Source]; ok {
		answer.texts = append(answer.texts, message.Text)
		answer.failed = answer.failed || about.Outcome != "" && about.Outcome != channels.Answered
		if about.Last || about.Approval != "" {
			close(answer.done)
			delete(c.waiting, about.Source)
		}
	}
	return id, nil
}

func (c *channel) list(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	data := map[string][]record{"sent": append([]record{}, c.sent...), "received": append([]record{}, c.received...)}
	c.mu.Unlock()
	respond(w, http.StatusOK, "messages", data)
}

func (c *channel) clear(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	c.sent, c.received = nil, nil
	c.mu.Unlock()
	respond(w, http.StatusOK, "cleared", nil)
}
