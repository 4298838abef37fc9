package sms

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	maxBody     = 1 << 20
	readTimeout = 30 * time.Second
	// maxAge is how far a signed time may be from ours. Within it, the router drops a repeat by id.
	maxAge = 5 * time.Minute
	// sweepInterval is the time between looks at the history, for what the webhook never got.
	sweepInterval = 10 * time.Minute
)

type webhook struct {
	*channel
	inbox    channels.Inbox
	caughtUp chan struct{} // closed after the first sweep, so that older messages go first
	warned   atomic.Int64  // the minute of the last warning, since anyone can cause one
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	listener, err := listen.Open(c.address, true, secretKey)
	if err != nil {
		return err
	}
	defer c.http.CloseIdleConnections()
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	hook := &webhook{channel: c, inbox: inbox, caughtUp: make(chan struct{})}
	open := sync.OnceFunc(func() { close(hook.caughtUp) })
	sweeper.Go(func() {
		remote.Keep(ctx, inbox, func() error {
			err := hook.sweep(ctx)
			if open(); err == nil {
				inbox.Health(nil)
				pause.For(ctx, sweepInterval)
			}
			return err
		})
	})
	return listen.Serve(ctx, listener, hook, c.log)
}

// ServeHTTP answers 200 only once the message is stored. Linq tries again after a 5xx.
func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if "/"+strings.Trim(r.URL.Path, "/") != h.path {
		http.NotFound(w, r)
		return
	} else if r.Method != http.MethodPost {
		http.Error(w, "use POST", http.StatusMethodNotAllowed)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		http.Error(w, "the body is over 1 MiB, or was cut short", http.StatusRequestEntityTooLarge)
		return
	}
	secret, err := h.secret.Get()
	if err != nil {
		h.warn("the webhook cannot check signatures: " + err.Error())
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	if !isSigned(r.Header, body, secret) {
		h.secret.Forget()
		h.warn("refused a webhook request whose signature is wrong or too old; if it was Linq's, check " + secretKey + " and the clock")
		http.Error(w, "the signature is missing, wrong or too old", http.StatusUnauthorized)
		return
	}
	<-h.caughtUp
	messages, err := h.readEvent(r.Context(), body)
	switch {
	case errors.Is(err, errUnknownChat):
		h.log.Warn("a message waits for Linq to send it again", "error", err)
		http.Error(w, "not stored", http.StatusServiceUnavailable)
	case err != nil:
		h.log.Warn("a webhook event cannot be read", "error", err)
		http.Error(w, "the event cannot be read", http.StatusBadRequest)
	case len(messages) > 0:
		if err := h.inbox.Receive(r.Context(), "", messages...); err != nil {
			h.log.Error("storing a message", "error", err)
			http.Error(w, "not stored", http.StatusServiceUnavailable)
		}
	}
}

func (h *webhook) warn(message string) {
	if minute := time.Now().Unix() / 60; h.warned.Swap(minute) != minute {
		h.log.Warn(message)
	}
}

// isSigned takes either of Linq's signatures: that of Standard Webhooks, or its older one.
func isSigned(header http.Header, body []byte, secret string) bool {
	sum := func(key []byte, prefix string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(prefix + "."))
		mac.Write(body)
		return mac.Sum(nil)
	}
	if at := header.Get("X-Webhook-Timestamp"); isFresh(at) {
		given, _ := hex.DecodeString(header.Get("X-Webhook-Signature"))
		if hmac.Equal(given, sum([]byte(secret), at)) {
			return true
		}
	}
	at := header.Get("Webhook-Timestamp")
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 || !isFresh(at) {
		return false
	}
	want := "v1," + base64.StdEncoding.EncodeToString(sum(key, header.Get("Webhook-Id")+"."+at))
	return slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), func(given string) bool {
		return hmac.Equal([]byte(given), []byte(want))
	})
}

func isFresh(timestamp string) bool {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= maxAge
}
