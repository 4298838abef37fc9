package openclaw

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/pause"
)

// Socket runs turns over the gateway's WebSocket protocol, all on one connection.
type Socket struct {
	settings Settings
	host     *adapters.Host
	client   *http.Client // for downloads

	mu      sync.Mutex
	conn    *connection
	dialing *dialing
	runs    map[string]*run // by session key, as OpenClaw spells it
}

// dialing is an attempt to connect, which turns that come meanwhile share.
type dialing struct {
	done   chan struct{}
	cancel func()
	conn   *connection
	err    error
}

var _ adapters.Reattacher = (*Socket)(nil)

// NewSocket returns an agent that connects at its first turn.
func NewSocket(settings Settings, host *adapters.Host) *Socket {
	return &Socket{settings: settings, host: host, client: settings.httpClient(), runs: map[string]*run{}}
}

// Traits implements adapters.Agent.
func (s *Socket) Traits() adapters.Traits { return s.settings.traits() }

// Close implements adapters.Agent.
func (s *Socket) Close() error {
	s.mu.Lock()
	attempt := s.dialing
	s.mu.Unlock()
	if attempt != nil {
		attempt.cancel()
		<-attempt.done
	}
	if conn := s.current(); conn != nil {
		conn.close()
	}
	s.client.CloseIdleConnections()
	return nil
}

// Run implements adapters.Agent.
func (s *Socket) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	if turn.Session.Scope != "" {
		// chat.send takes every chat as direct, and so would give the model the owner's MEMORY.md.
		return adapters.Result{}, fail(adapters.Refused, nil, "Over WebSocket, OpenClaw would bring its private memory into this group. Ask in a direct chat, or have the agent use the bridge.")
	}
	handle := callback.Handle(s.settings.sessionKey(turn))
	if !resumable(turn.Session, handle) {
		return adapters.Result{}, adapters.ErrSessionLost
	}
	_, err := s.connect(ctx)
	for _, delay := range connectRetries {
		if isUnreachable(err) && pause.For(ctx, delay) {
			_, err = s.connect(ctx)
		}
	}
	if ctx.Err() != nil {
		return adapters.Result{}, context.Cause(ctx)
	} else if err != nil {
		return adapters.Result{}, err
	}
	if err := events.Detach(handle); err != nil {
		return adapters.Result{}, notDetached(ctx, err)
	}
	return s.follow(ctx, s.newRun(turn, handle, events))
}

// Reattach finds out from the gateway what became of the turn.
func (s *Socket) Reattach(ctx context.Context, turn adapters.Turn, handle string, events adapters.Events) (adapters.Result, error) {
	run := s.newRun(turn, handle, events)
	run.recovering = true
	events.Session(handle)
	return s.follow(ctx, run)
}

func (s *Socket) newRun(turn adapters.Turn, handle string, events adapters.Events) *run {
	agentID := strings.ToLower(s.settings.AgentID)
	return &run{socket: s, turn: turn, events: events, agentID: agentID, key: "agent:" + agentID + ":" + handle}
}

// follow sees a run to its end, over as many connections as that takes.
func (s *Socket) follow(ctx context.Context, run *run) (result adapters.Result, err error) {
	defer s.watch(ctx, run)()
	err = s.persist(ctx, func(conn *connection) (err error) {
		result, err = run.complete(ctx, conn)
		run.recovering = true
		return err
	})
	if err == nil {
		return result, nil
	}
	if cause := context.Cause(ctx); cause != nil {
		if !errors.Is(cause, adapters.ErrShutdown) {
			run.abort(ctx)
		}
		return adapters.Result{}, cause
	}
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		return adapters.Result{}, failure
	}
	if refused, ok := errors.AsType[*gatewayError](err); ok {
		return adapters.Result{}, reported(adapters.Refused, refused.Message)
	}
	return adapters.Result{}, fail(adapters.Crashed, err, "OpenClaw's answer could not be taken in. The log says why.")
}

// persist repeats work for as long as the gateway is away or busy.
func (s *Socket) persist(ctx context.Context, work func(*connection) error) error {
	for attempt := 0; ; attempt++ {
		conn, err := s.connect(ctx)
		if err == nil {
			err = work(conn)
		}
		refused, isRefusal := errors.AsType[*gatewayError](err)
		passing := errors.Is(err, errDisconnected) || isUnreachable(err) || isRefusal && refused.Retryable
		if !passing || !pause.For(ctx, backoff(attempt)) {
			return err
		}
	}
}

func (s *Socket) current() *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn
}

func (s *Socket) connect(ctx context.Context) (*connection, error) {
	s.mu.Lock()
	conn, attempt := s.conn, s.dialing
	if conn != nil && conn.isOpen() {
		s.mu.Unlock()
		return conn, nil
	}
	if attempt == nil {
		attempt = s.startDialing()
	}
	s.mu.Unlock()
	select {
	case <-attempt.done:
		return attempt.conn, attempt.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// startDialing needs s.mu. The attempt outlives the turn that began it.
func (s *Socket) startDialing() *dialing {
	ctx, cancel := context.WithCancel(context.Background())
	attempt := &dialing{done: make(chan struct{}), cancel: cancel}
	s.dialing = attempt
	go func() {
		defer close(attempt.done)
		defer cancel()
		attempt.conn, attempt.err = s.open(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conn, s.dialing = attempt.conn, nil
	}()
	return attempt
}

// watch passes the events of the run's session to it, until stop returns.
func (s *Socket) watch(ctx context.Context, run *run) (stop func()) {
	run.approvals = newApprovals(ctx, run)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[run.key] = run
	return func() {
		s.mu.Lock()
		delete(s.runs, run.key)
		s.mu.Unlock()
		run.approvals.close()
	}
}

// dispatch gets the events of all the gateway's sessions, and decodes only those of ours.
func (s *Socket) dispatch(name string, payload []byte) {
	keyPath := "sessionKey"
	if strings.HasPrefix(name, "exec.approval.") {
		keyPath = "request.sessionKey"
	}
	key := gjson.GetBytes(payload, keyPath).Str
	s.mu.Lock()
	defer s.mu.Unlock()
	if run := s.runs[key]; run != nil {
		run.observe(name, payload)
	}
}
