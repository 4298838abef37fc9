package process

import "context"

// Warm is one agent's long-lived processes in a Pool. C is its connection to one of them.
type Warm[C any] struct {
	pool *Pool
}

// NewWarm starts nothing.
func NewWarm[C any](pool *Pool) *Warm[C] { return &Warm[C]{pool: pool} }

// Lease keeps a warm process from being evicted until Release.
type Lease[C any] struct {
	Conn  C
	Child *Child

	pool     *Pool
	slot     *slot
	identity string
}

// Acquire joins the process called key, or waits for a place and starts it. Turns may have
// the same key only if spec would be the same for them. A dead process is replaced.
//
// connect does the handshake. Its context ends when the process is no longer wanted. The
// connection is never closed: it should end by itself when reading Child.Stdout fails.
func (w *Warm[C]) Acquire(ctx context.Context, identity, key string,
	spec func() (Spec, error), connect func(context.Context, *Child) (C, error),
) (*Lease[C], error) {
	s, err := w.pool.acquire(ctx, identity, slotKey{w, key}, func(ctx context.Context) (*Child, any, error) {
		described, err := spec()
		if err != nil {
			return nil, nil, err
		}
		child, err := Start(described)
		if err != nil {
			return nil, nil, err
		}
		defer context.AfterFunc(ctx, child.Stop)()
		conn, err := connect(ctx, child)
		return child, conn, err
	})
	if err != nil {
		return nil, err
	}
	return &Lease[C]{Conn: s.conn.(C), Child: s.child, pool: w.pool, slot: s, identity: identity}, nil
}

// Close ends these processes, and waits for them.
func (w *Warm[C]) Close() {
	w.pool.endAll(func(s *slot) bool { return s.key.owner == w })
}

// Release gives the process back. Call it once, after Kill and Retire too.
func (l *Lease[C]) Release() { l.pool.release(l.slot, l.identity) }

// Kill ends the process under all its users, and waits until its descendants are gone.
func (l *Lease[C]) Kill() {
	l.slot.end()
	<-l.slot.gone
}

// Retire ends the process as soon as nobody uses it. It may be called after Release.
func (l *Lease[C]) Retire() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.slot.retired = true; l.slot.users == 0 {
		l.slot.end()
	}
}
