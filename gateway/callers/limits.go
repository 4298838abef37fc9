package callers

import (
	"net/http"
	"sync"
	"time"

	"github.com/calciforge/calciforge/gateway/wire"
)

// CountsTokens reports whether the caller has a token limit.
func (c *Caller) CountsTokens() bool { return c.tokens != nil }

// AdmitRequest counts one request against the caller's limit.
func (c *Caller) AdmitRequest() *wire.Error {
	return c.limited(c.requests.take(1), c.requests, "requests")
}

// AdmitTokens reserves a request's estimated tokens, so that requests sent all at once cannot
// overrun the limit together. Settle corrects the estimate.
func (c *Caller) AdmitTokens(estimate int) *wire.Error {
	if c.tokens != nil && float64(estimate) > c.tokens.perMinute {
		return wire.Errorf(http.StatusBadRequest, "request_too_large",
			"the request is about %d tokens, and the caller %q may use only %.0f a minute", estimate, c.ID, c.tokens.perMinute)
	}
	return c.limited(c.tokens.take(float64(estimate)), c.tokens, "tokens")
}

// Settle charges what a request used in place of what was reserved. The caller may end in debt.
func (c *Caller) Settle(reserved int, used int64) {
	if b := c.tokens; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.refill()
		b.level += float64(int64(reserved) - used)
	}
}

func (c *Caller) limited(wait time.Duration, b *bucket, unit string) *wire.Error {
	if wait <= 0 {
		return nil
	}
	refusal := wire.Errorf(http.StatusTooManyRequests, "rate_limit_exceeded", "the caller %q is over its limit of %.0f %s a minute", c.ID, b.perMinute, unit)
	refusal.RetryAfter = wait
	return refusal
}

// bucket holds a minute's allowance and refills evenly.
type bucket struct {
	perMinute float64

	mu    sync.Mutex
	level float64
	at    time.Time
}

func newBucket(perMinute int) *bucket {
	if perMinute <= 0 {
		return nil
	}
	return &bucket{perMinute: float64(perMinute), level: float64(perMinute), at: time.Now()}
}

// take removes amount, or says how long it will be until that much is there.
func (b *bucket) take(amount float64) (wait time.Duration) {
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refill(); b.level < amount {
		return max(time.Duration((amount-b.level)/b.perMinute*float64(time.Minute)), 1)
	}
	b.level -= amount
	return 0
}

func (b *bucket) refill() {
	now := time.Now()
	b.level, b.at = min(b.level+now.Sub(b.at).Minutes()*b.perMinute, b.perMinute), now
}
