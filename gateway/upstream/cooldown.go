package upstream

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	firstCooldown   = 5 * time.Second
	longestCooldown = time.Minute
	longestAsked    = time.Hour
)

// Cooldowns remembers the targets that have failed lately. The zero value is ready to use.
type Cooldowns struct {
	mu      sync.Mutex
	resting map[targetKey]rest
}

type targetKey struct {
	provider *Provider
	model    string
}

type rest struct {
	until   time.Time
	backoff time.Duration
}

// Failed rests a target for as long as it asked or, if it did not, twice as long as last time.
func (c *Cooldowns) Failed(target Target, asked time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, now := targetKey{target.Provider, target.Model}, time.Now()
	state := c.resting[key]
	if !now.Before(state.until) { // requests that fail together count once
		state.backoff = min(max(2*state.backoff, firstCooldown), longestCooldown)
	} else if asked == 0 {
		return
	}
	state.until = now.Add(cmp.Or(asked, state.backoff))
	if c.resting == nil {
		c.resting = map[targetKey]rest{}
	}
	c.resting[key] = state
}

// Served forgets a target's failures, unless the answer is to a request from before the last.
func (c *Cooldowns) Served(target Target, began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := (targetKey{target.Provider, target.Model}); began.After(c.resting[key].until) {
		delete(c.resting, key)
	}
}

// Order moves resting targets to the end, where they are a last resort.
func (c *Cooldowns) Order(targets []Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	remaining := func(t Target) time.Duration { return max(c.resting[targetKey{t.Provider, t.Model}].until.Sub(now), 0) }
	slices.SortStableFunc(targets, func(a, b Target) int { return cmp.Compare(remaining(a), remaining(b)) })
}

// RetryAfter reads that header, in seconds or as a date. It is 0 if there is none.
func RetryAfter(header http.Header) time.Duration {
	value, wait := header.Get("Retry-After"), time.Duration(0)
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		wait = time.Duration(min(seconds, longestAsked.Seconds()) * float64(time.Second))
	} else if date, err := http.ParseTime(value); err == nil {
		wait = time.Until(date)
	}
	return min(max(wait, 0), longestAsked)
}
