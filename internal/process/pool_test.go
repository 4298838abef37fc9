package process_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/process"
)

// agent is a user of a pool, which notes the most processes that were ever alive at once.
type agent struct {
	pool *process.Pool
	warm *process.Warm[*process.Child]

	mu      sync.Mutex
	started []*process.Child
	peak    int
}

func newAgent(t interface{ Cleanup(func()) }, limit int, idle time.Duration) *agent {
	pool := process.NewPool(limit, idle)
	t.Cleanup(pool.Close)
	return &agent{pool: pool, warm: process.NewWarm[*process.Child](pool)}
}

func ended(child *process.Child) bool {
	select {
	case <-child.Done():
		return true
	default:
		return false
	}
}

func (a *agent) note(child *process.Child) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.started = append(slices.DeleteFunc(a.started, ended), child)
	a.peak = max(a.peak, len(a.started))
	return nil
}

func (a *agent) acquire(ctx context.Context, identity, key string) (*process.Lease[*process.Child], error) {
	return a.warm.Acquire(ctx, identity, key,
		func() (process.Spec, error) { return shell("exec cat"), nil },
		func(_ context.Context, child *process.Child) (*process.Child, error) { return child, a.note(child) })
}

func (a *agent) hold(t *testing.T, key string) *process.Lease[*process.Child] {
	t.Helper()
	lease, err := a.acquire(t.Context(), "owner", key)
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func (a *agent) use(t *testing.T, key string) *process.Child {
	t.Helper()
	lease := a.hold(t, key)
	lease.Release()
	return lease.Child
}

func TestLeastRecentlyUsedGivesWay(t *testing.T) {
	a := newAgent(t, 2, time.Hour)
	first, second := a.use(t, "first"), a.use(t, "second")
	if a.use(t, "first") != first {
		t.Error("a warm process was not used again")
	}
	a.use(t, "third")
	if ended(first) || !ended(second) {
		t.Errorf("ended: first %v, second %v", ended(first), ended(second))
	}
}

func TestOnlyIdleProcessesExpire(t *testing.T) {
	a := newAgent(t, 2, 10*time.Millisecond)
	busy, idle := a.hold(t, "busy"), a.use(t, "idle")
	eventually(t, "the idle one has ended", func() bool { return ended(idle) })
	if ended(busy.Child) || a.use(t, "idle") == idle {
		t.Error("the busy one ended, or the ended one was handed out")
	}
	busy.Release()
}

func TestWaitingEndsWithItsContextOrThePool(t *testing.T) {
	a := newAgent(t, 1, time.Hour)
	held := a.hold(t, "held")
	defer held.Release()
	ctx, stop := context.WithCancelCause(t.Context())
	results, stopped := make(chan error), errors.New("stopped")
	for _, ctx := range []context.Context{ctx, t.Context()} {
		go func() { results <- a.pool.Run(ctx, "guest", shell("true"), a.note) }()
	}
	eventually(t, "both wait", func() bool { return a.pool.Waiting() == 2 })
	stop(stopped)
	if err := <-results; !errors.Is(err, stopped) {
		t.Errorf("got %v", err)
	}
	a.pool.Close()
	if err := <-results; !errors.Is(err, process.ErrClosed) || !ended(held.Child) {
		t.Errorf("got %v, or a process is left", err)
	}
}

func TestOneIdentitysBacklogDoesNotHoldUpAnother(t *testing.T) {
	a := newAgent(t, 1, time.Hour)
	held, order := a.hold(t, "held"), make(chan string, 4)
	for i, identity := range []string{"owner", "owner", "guest", "guest"} {
		go func() {
			_ = a.pool.Run(t.Context(), identity, shell("true"), func(*process.Child) error { order <- identity; return nil })
		}()
		eventually(t, "it waits", func() bool { return a.pool.Waiting() == i+1 })
	}
	held.Release()
	if got := []string{<-order, <-order, <-order, <-order}; !slices.Equal(got, []string{"guest", "owner", "guest", "owner"}) {
		t.Errorf("served %v", got)
	}
}

func TestOverlappingTurnsCannotKeepThePoolForEver(t *testing.T) {
	t.Parallel()
	a := newAgent(t, 1, time.Hour)
	held := a.hold(t, "shared")
	var served atomic.Bool
	go func() {
		_ = a.pool.Run(t.Context(), "guest", shell("true"), func(*process.Child) error { served.Store(true); return nil })
	}()
	eventually(t, "the guest is served", func() bool {
		// A turn ends once the next has begun, or else after a while.
		release := sync.OnceFunc(held.Release)
		defer time.AfterFunc(100*time.Millisecond, release).Stop()
		held = a.hold(t, "shared")
		release()
		return served.Load()
	})
	held.Release()
}

func TestAnyMixOfRequestsFinishesUnderTheCap(t *testing.T) {
	if err := flag.Set("rapid.checks", "25"); err != nil { // each starts real processes
		t.Fatal(err)
	}
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 3).Draw(t, "limit")
		a := newAgent(t, limit, time.Hour)
		var all sync.WaitGroup
		for i, kind := range rapid.SliceOfN(rapid.IntRange(0, 5), 1, 5).Draw(t, "requests") {
			all.Go(func() {
				if kind == 0 {
					_ = a.pool.Run(t.Context(), "owner", shell("exec cat"), a.note)
					return
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if kind == 1 {
					go cancel()
				}
				lease, err := a.acquire(ctx, fmt.Sprint(i%2), fmt.Sprint(i%3))
				if err != nil {
					if kind != 1 {
						t.Errorf("request %d: %v", i, err)
					}
					return
				}
				defer lease.Release()
				switch kind {
				case 2:
					lease.Kill()
				case 3:
					lease.Retire()
				}
			})
		}
		all.Wait()
		if a.pool.Close(); a.peak > limit || len(slices.DeleteFunc(a.started, ended)) > 0 {
			t.Errorf("%d at once under a cap of %d, or some are left", a.peak, limit)
		}
	})
}
