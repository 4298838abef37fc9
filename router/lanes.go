package router

import (
	"context"
	"slices"
	"sync"

	"github.com/calciforge/calciforge/sessions"
)

// lanes runs the turns of each session one at a time, and at most limit at once in all.
// When turns compete for a place, it goes to the identity that has the fewest running.
type lanes struct {
	ctx context.Context
	run func(ctx context.Context, turn int64)

	mu           sync.Mutex
	bySession    map[int64][]*ticket // the first is running or ready
	byTurn       map[int64]*ticket
	ready        []*ticket
	running      map[string]int // by identity
	total, limit int
	draining     bool
	idle         chan struct{} // closed once draining has left nothing running
}

type ticket struct {
	turn, session int64
	identity      string
	ctx           context.Context
	cancel        context.CancelCauseFunc
}

func newLanes(ctx context.Context, run func(context.Context, int64)) *lanes {
	return &lanes{
		ctx: ctx, run: run, idle: make(chan struct{}),
		bySession: map[int64][]*ticket{}, byTurn: map[int64]*ticket{}, running: map[string]int{},
	}
}

func (l *lanes) add(turn sessions.Turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if has, ok := l.byTurn[turn.ID]; ok && has.session == turn.Session {
		return
	}
	if t := l.join(turn); l.bySession[t.session][0] == t {
		l.ready = append(l.ready, t)
		l.dispatch()
	}
}

// claim gives a turn its place now if it need not wait, and else returns nil. The caller runs
// the turn, and then calls finish.
func (l *lanes) claim(turn sessions.Turn) *ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hasRoom() || len(l.bySession[turn.Session]) > 0 {
		return nil
	}
	t := l.join(turn)
	l.occupy(t)
	return t
}

func (l *lanes) join(turn sessions.Turn) *ticket {
	t := &ticket{turn: turn.ID, session: turn.Session, identity: turn.Identity}
	t.ctx, t.cancel = context.WithCancelCause(l.ctx)
	l.byTurn[t.turn], l.bySession[t.session] = t, append(l.bySession[t.session], t)
	return t
}

func (l *lanes) hasRoom() bool { return l.total < l.limit && !l.draining && l.ctx.Err() == nil }

func (l *lanes) occupy(t *ticket) {
	l.running[t.identity]++
	l.total++
}

func (l *lanes) setLimit(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = limit
	l.dispatch()
}

func (l *lanes) dispatch() {
	for len(l.ready) > 0 && l.hasRoom() {
		next := slices.MinFunc(l.ready, func(a, b *ticket) int { return l.running[a.identity] - l.running[b.identity] })
		l.ready = slices.DeleteFunc(l.ready, func(t *ticket) bool { return t == next })
		l.occupy(next)
		go func() {
			defer l.finish(next)
			l.run(next.ctx, next.turn)
		}()
	}
}

func (l *lanes) finish(t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running[t.identity]--
	l.total--
	l.remove(t)
	if l.draining && l.total == 0 {
		close(l.idle)
	}
	l.dispatch()
}

// drop forgets a turn that ended before it had a place.
func (l *lanes) drop(turn int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t, ok := l.byTurn[turn]; ok && (l.bySession[t.session][0] != t || slices.Contains(l.ready, t)) {
		l.ready = slices.DeleteFunc(l.ready, func(other *ticket) bool { return other == t })
		l.remove(t)
	}
}

// remove takes a ticket out of its lane. If it was the first, the next becomes ready.
func (l *lanes) remove(t *ticket) {
	t.cancel(nil)
	if l.byTurn[t.turn] == t { // a fallback has moved the turn to another ticket otherwise
		delete(l.byTurn, t.turn)
	}
	at := slices.Index(l.bySession[t.session], t)
	rest := slices.Delete(l.bySession[t.session], at, at+1)
	if l.bySession[t.session] = rest; len(rest) == 0 {
		delete(l.bySession, t.session)
	} else if at == 0 {
		l.ready = append(l.ready, rest[0])
	}
}

// cancel ends a turn's context with cause.
func (l *lanes) cancel(turn int64, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t, ok := l.byTurn[turn]; ok {
		t.cancel(cause)
	}
}

func (l *lanes) drain(ctx context.Context) {
	l.mu.Lock()
	if !l.draining && l.total == 0 {
		close(l.idle)
	}
	l.draining = true
	l.mu.Unlock()
	select {
	case <-l.idle:
	case <-ctx.Done():
	}
}

func (l *lanes) count() (running, queued int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total, max(len(l.byTurn)-l.total, 0)
}
