package router

import (
	"context"
	"sync"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels/delivery"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

const (
	maxActivity = 100
	// maxNotices keeps an agent that repeats a refused request from flooding the chat.
	maxNotices = 10
)

// events carries what an agent does during a turn to the store and the person.
type events struct {
	run     *run
	ctx     context.Context
	preview *delivery.Preview
	clock   *clock
	asking  sync.WaitGroup
	ended   chan struct{}

	mu       sync.Mutex
	stream   *secrets.Stream
	nativeID string
	acted    bool
	noticed  map[string]bool
}

var _ adapters.Events = (*events)(nil)

func (r *run) newEvents(ctx context.Context, cancel context.CancelCauseFunc) *events {
	return &events{
		run: r, ctx: ctx, preview: r.courier.Preview(r.turn, r.heading), ended: make(chan struct{}),
		acted: r.turn.Handle != "", nativeID: r.session.NativeID, stream: r.secrets.Stream(),
		clock: startClock(r.agent.Timeout(), func() { cancel(adapters.ErrTimedOut) }),
	}
}

// close withdraws the approvals that the agent left waiting.
func (e *events) close() {
	e.mu.Lock()
	close(e.ended)
	e.mu.Unlock()
	e.asking.Wait()
	e.clock.stop()
}

// hasActed reports whether the agent did anything, after which no other may take the turn.
func (e *events) hasActed() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.acted
}

func (e *events) Session(nativeID string) {
	e.mu.Lock()
	changed := nativeID != e.nativeID
	e.nativeID = nativeID
	e.mu.Unlock()
	if changed {
		e.run.persist(func(tx *sessions.Tx) { tx.SetNativeID(e.run.session.ID, nativeID) })
	}
}

func (e *events) Text(delta string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.acted = true
	if safe := e.stream.Next(delta); safe != "" {
		e.preview.Text(safe)
	}
}

func (e *events) Tool(activity string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.acted = true
	e.preview.Activity(commands.Excerpt(e.run.clean(activity), maxActivity))
}

func (e *events) Notice(sentence string) {
	e.mu.Lock()
	repeated := e.noticed[sentence] || len(e.noticed) >= maxNotices
	if e.noticed == nil {
		e.noticed = map[string]bool{}
	}
	if !repeated {
		e.noticed[sentence] = true
	}
	e.mu.Unlock()
	if !repeated {
		e.run.persist(func(tx *sessions.Tx) { e.post(tx, e.notice(markup.Escape(e.run.clean(sentence)))) })
	}
}

func (e *events) notice(text string) sessions.Message {
	return e.run.turnMessage(e.run.turn, e.run.session, e.run.heading+text)
}

func (e *events) post(tx *sessions.Tx, message sessions.Message) {
	e.run.courier.Post(tx, e.run.turn.Owner, message)
}

func (e *events) Detach(handle string) error {
	return e.run.store.Do(func(tx *sessions.Tx) {
		turn := tx.Turn(e.run.turn.ID)
		turn.Handle = handle
		tx.SaveTurn(turn)
	})
}
