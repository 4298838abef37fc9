package remote

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// Keep calls connect again and again until ctx ends, and reports its errors as the channel's
// fault. connect clears the fault once it works, and returns nil for a planned reconnect.
// Only a connection that lasts resets the backoff.
func Keep(ctx context.Context, inbox channels.Inbox, connect func() error) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := connect()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			inbox.Health(err)
		}
		if time.Since(began) > 2*maxBackoff {
			backoff = firstBackoff
		}
		if !pause.For(ctx, max(backoff+rand.N(backoff/2), adviceIn(err).RetryAfter)) {
			return
		}
	}
}

// Patiently repeats a call for as long as the service asks for a wait.
func Patiently(ctx context.Context, call func() error) error {
	for {
		err := call()
		if wait := adviceIn(err).RetryAfter; wait == 0 || !pause.For(ctx, wait) {
			return err
		}
	}
}
