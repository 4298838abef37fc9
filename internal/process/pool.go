package process

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// patience is how long a request waits for a place before others stop joining warm processes
// ahead of it. Overlapping turns could otherwise keep every process busy for ever.
const patience = 2 * time.Second

// ErrClosed refuses a request to a closed Pool.
var ErrClosed = errors.New("the process pool is closed")

// Pool bounds the number of children, one-shot and warm together. A free place goes to the
// waiting identity that is using the fewest, and an idle warm process gives way to any request.
type Pool struct {
	limit int
	idle  time.Duration

	mu      sync.Mutex
	closed  bool
	slots   []*slot
	waiting []*request
	using   map[string]int    // by identity
	served  map[string]uint64 // by identity: the number of its latest grant
	grants  uint64
}

// slotKey names a warm process. The zero value is a one-shot process, which nobody joins.
type slotKey struct {
	owner any
	name  string
}

// slot is a place in the pool. It is held until its process has ended.
type slot struct {
	key      slotKey
	users    int
	retired  bool // ends when it is next idle
	lastUsed time.Time
	expiry   *time.Timer

	ctx         context.Context // ends when the process should
	end         context.CancelFunc
	ready, gone chan struct{}
	child       *Child // these three are set before ready closes
	conn        any
	err         error
}

// launcher starts a slot's process. It returns the child even if it then fails to connect.
type launcher func(context.Context) (child *Child, conn any, err error)

type request struct {
	identity string
	key      slotKey
	launch   launcher
	since    time.Time
	granted  chan *slot // gets nil if the pool closes
}

// NewPool allows limit processes at once, and ends a warm one that is unused for idle.
func NewPool(limit int, idle time.Duration) *Pool {
	return &Pool{limit: limit, idle: idle, using: map[string]int{}, served: map[string]uint64{}}
}

// Run waits for a place, starts a program, and calls use. The program is stopped when ctx
// ends or use returns, and is gone when Run returns. Once ctx has ended, its cause is the error.
func (p *Pool) Run(ctx context.Context, identity string, spec Spec, use func(*Child) error) error {
	s, err := p.acquire(ctx, identity, slotKey{}, func(context.Context) (*Child, any, error) {
		child, err := Start(spec)
		return child, nil, err
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.end)()
	err = use(s.child)
	s.child.Close()
	p.release(s, identity)
	return cmp.Or(context.Cause(ctx), err)
}

// Close ends every process, and waits for them.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.dispatch()
	p.mu.Unlock()
	p.endAll(func(*slot) bool { return true })
}

func (p *Pool) endAll(match func(*slot) bool) {
	p.mu.Lock()
	slots := slices.DeleteFunc(slices.Clone(p.slots), func(s *slot) bool { return !match(s) })
	p.mu.Unlock()
	for _, s := range slots {
		s.end()
	}
	for _, s := range slots {
		<-s.gone
	}
}

func (p *Pool) acquire(ctx context.Context, identity string, key slotKey, launch launcher) (*slot, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	r := &request{identity: identity, key: key, launch: launch, since: time.Now(), granted: make(chan *slot, 1)}
	p.mu.Lock()
	p.waiting = append(p.waiting, r)
	p.dispatch()
	p.mu.Unlock()

	s := p.await(ctx, r)
	if s == nil {
		return nil, cmp.Or(context.Cause(ctx), ErrClosed)
	}
	select {
	case <-s.ready:
		if s.err == nil {
			return s, nil
		}
	case <-ctx.Done():
	}
	p.release(s, identity)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, s.err
}

// withdraw takes r out of the queue, or returns what it has just been granted.
func (p *Pool) withdraw(r *request) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.waiting, r)
	if i < 0 {
		return <-r.granted
	}
	p.waiting = slices.Delete(p.waiting, i, i+1)
	p.dispatch()
	return nil
}

func (p *Pool) release(s *slot, identity string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.using[identity]--
	s.lastUsed = time.Now()
	switch s.users--; {
	case s.users > 0:
	case isClosed(s.gone):
		s.closeIfUnused()
	case s.key.owner == nil || s.retired || !isClosed(s.ready):
		s.end()
	default:
		s.expiry.Reset(p.idle)
	}
	p.dispatch()
}

// dispatch grants all that can be granted. Like the functions below it, it needs p.mu.
func (p *Pool) dispatch() {
	for len(p.waiting) > 0 {
		slices.SortStableFunc(p.waiting, func(a, b *request) int {
			return cmp.Or(cmp.Compare(p.using[a.identity], p.using[b.identity]), cmp.Compare(p.served[a.identity], p.served[b.identity]))
		})
		i, s := p.next()
		if i < 0 {
			return
		}
		r := p.waiting[i]
		p.waiting = slices.Delete(p.waiting, i, i+1)
		if s != nil {
			s.users++
			p.grants++
			p.using[r.identity]++
			p.served[r.identity] = p.grants
		}
		r.granted <- s
	}
}

// next finds the first request that can be answered now, and makes room for those before it.
func (p *Pool) next() (int, *slot) {
	if p.closed {
		return 0, nil
	}
	freeing := 0
	for _, s := range p.slots {
		if s.ending() {
			freeing++
		}
	}
	var provided []slotKey
	for i, r := range p.waiting {
		switch s := p.find(r.key); {
		case s != nil && !s.ending():
			return i, s
		case s != nil: // its successor must wait, since agents lock the sessions that they hold
		case len(p.slots) < p.limit:
			return i, p.open(r)
		case r.key.owner != nil && slices.Contains(provided, r.key):
		case freeing > 0:
			freeing--
		case !p.evict() && time.Since(r.since) > patience:
			return -1, nil
		}
		provided = append(provided, r.key)
	}
	return -1, nil
}

func (p *Pool) find(key slotKey) *slot {
	for _, s := range p.slots {
		if key.owner != nil && s.key == key {
			return s
		}
	}
	return nil
}

// evict ends the idle process that was used longest ago.
func (p *Pool) evict() bool {
	var oldest *slot
	for _, s := range p.slots {
		if s.users == 0 && !s.ending() && (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) {
			oldest = s
		}
	}
	if oldest != nil {
		oldest.end()
	}
	return oldest != nil
}

func (p *Pool) open(r *request) *slot {
	s := &slot{key: r.key, ready: make(chan struct{}), gone: make(chan struct{})}
	s.ctx, s.end = context.WithCancel(context.Background())
	s.expiry = time.AfterFunc(p.idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.users == 0 {
			s.end()
		}
	})
	p.slots = append(p.slots, s)
	go p.occupy(s, r.launch)
	return s
}

// occupy is the life of a slot.
func (p *Pool) occupy(s *slot, launch launcher) {
	if s.child, s.conn, s.err = launch(s.ctx); s.err != nil {
		s.end()
	}
	close(s.ready)
	if s.child != nil {
		select {
		case <-s.ctx.Done():
		case <-s.child.Done():
		}
		s.child.Stop()
		s.child.Wait()
	}
	s.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots = slices.DeleteFunc(p.slots, func(other *slot) bool { return other == s })
	s.expiry.Stop()
	s.closeIfUnused()
	close(s.gone)
	p.dispatch()
}

// closeIfUnused closes a dead child's pipes, unless a user may still read its last words.
func (s *slot) closeIfUnused() {
	if s.users == 0 && s.child != nil {
		s.child.Close()
	}
}

func (s *slot) ending() bool {
	return s.ctx.Err() != nil || isClosed(s.ready) && s.child != nil && isClosed(s.child.Done())
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
