package router

import (
	"sync"
	"time"
)

// clock counts a turn's time towards its timeout. Time that is not the agent's does not count:
// downloads, the wait for a process, and a person's decision.
type clock struct {
	mu        sync.Mutex
	timer     *time.Timer
	deadline  time.Time
	remaining time.Duration // while paused
	pauses    int
	stopped   bool
}

func startClock(timeout time.Duration, expire func()) *clock {
	return &clock{timer: time.AfterFunc(timeout, expire), deadline: time.Now().Add(timeout)}
}

// pause holds the clock until resume is called. Pauses may overlap.
func (c *clock) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 {
		c.timer.Stop()
		c.remaining = time.Until(c.deadline)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pauses--; c.pauses == 0 && !c.stopped {
			c.deadline = time.Now().Add(c.remaining)
			c.timer.Reset(c.remaining)
		}
	}
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}
