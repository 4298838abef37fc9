package channeltest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
)

const patience = 30 * time.Second

// Inbox stands in for the router. It keeps every message, repeats and strangers' too.
type Inbox struct {
	// Strangers are the senders that Identify does not know. All others are "owner".
	Strangers []string

	mu       sync.Mutex
	stored   []channels.Incoming
	refused  []channels.Incoming
	read     int
	position string
	broken   bool
	fault    error
}

// Receive implements channels.Inbox.
func (i *Inbox) Receive(_ context.Context, position string, messages ...channels.Incoming) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.broken {
		i.refused = append(i.refused, messages...)
		return errors.New("the disk is full")
	}
	if i.stored = append(i.stored, messages...); position != "" {
		i.position = position
	}
	return nil
}

// Position implements channels.Inbox.
func (i *Inbox) Position(context.Context) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.position, nil
}

// Identify implements channels.Inbox.
func (i *Inbox) Identify(sender string) (string, bool) {
	return "owner", !slices.Contains(i.Strangers, sender)
}

// Health implements channels.Inbox.
func (i *Inbox) Health(fault error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.fault = fault
}

// Wake implements channels.Inbox.
func (*Inbox) Wake() {}

// Commands implements channels.Inbox.
func (*Inbox) Commands() []channels.Command {
	return []channels.Command{{Name: "help", Summary: "List the commands"}, {Name: "switch", Summary: "Change agent"}}
}

// Fault returns what the channel last reported, or "".
func (i *Inbox) Fault() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fault == nil {
		return ""
	}
	return i.fault.Error()
}

// SetBroken makes Receive fail, or work again.
func (i *Inbox) SetBroken(broken bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.broken = broken
}

// Refused returns the messages that Receive has failed to store.
func (i *Inbox) Refused() []channels.Incoming {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.refused)
}

// Next waits for the next message that was stored.
func (i *Inbox) Next(t testing.TB) (next channels.Incoming) {
	t.Helper()
	Eventually(t, "a message reaches the inbox", func() bool {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.read == len(i.stored) {
			return false
		}
		next = i.stored[i.read]
		i.read++
		return true
	})
	return next
}

// NextNew is Next without repeats, which the router drops. A channel that catches up from the
// service's history may offer a message twice.
func (i *Inbox) NextNew(t testing.TB) channels.Incoming {
	t.Helper()
	for {
		next := i.Next(t)
		i.mu.Lock()
		isNew := !slices.ContainsFunc(i.stored[:i.read-1], func(old channels.Incoming) bool { return old.ID == next.ID })
		i.mu.Unlock()
		if isNew {
			return next
		}
	}
}

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Run runs a channel until stop is called or the test ends, and checks that it stops cleanly.
func Run(t testing.TB, channel channels.Channel, inbox channels.Inbox) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- channel.Run(ctx, inbox) }()
	stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			if err != nil {
				t.Errorf("Run returned %v, want nil", err)
			}
		case <-time.After(patience):
			t.Error("Run did not return when its context ended")
		}
	})
	t.Cleanup(stop)
	return stop
}
