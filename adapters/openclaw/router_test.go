package openclaw_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

const (
	token      = realopenclaw.Token
	replyToken = realopenclaw.ReplyToken
	overSocket = "transport = \"websocket\"\n"
)

func agentTOML(endpoint, more string) string {
	return fmt.Sprintf("[[agents]]\nid = \"main\"\nkind = \"openclaw-channel\"\nendpoint = %q\napi_key = %q\n%s", endpoint, token, more)
}

func overBridge(replyPort int) string {
	return fmt.Sprintf("reply_port = %d\nreply_auth_token = %q\n", replyPort, replyToken)
}

// rig is a bench with the router's part in detached turns.
type rig struct {
	*adaptertest.Bench
	*ledger
}

func newRig(t *testing.T, toml string) rig {
	t.Helper()
	turns := &ledger{}
	return rig{adaptertest.NewBench(t, toml, adaptertest.Plain(func(cfg config.Agent, host *adapters.Host) adapters.Agent {
		host.Answers = turns
		return routed{openclaw.New(cfg, host), turns}
	})), turns}
}

// resume reattaches to the turn, as the router does after a restart.
func (r rig) resume(t *testing.T, turn adapters.Turn, handle string, events *adaptertest.Recorder) (adapters.Result, error) {
	ctx, cancel := context.WithTimeout(t.Context(), adaptertest.Patience)
	defer cancel()
	return r.Agent.(routed).attend(ctx, turn, func(ctx context.Context) (adapters.Result, error) {
		r.detach(turn.ID, handle)
		return r.Agent.(routed).Agent.(adapters.Reattacher).Reattach(ctx, turn, handle, events)
	})
}

type entry struct {
	id, handle string
	answered   bool
	result     adapters.Result
	failure    *adapters.Failure
	end        context.CancelCauseFunc
}

// ledger is an adapters.Answers in memory.
type ledger struct {
	mu      sync.Mutex
	entries []*entry
}

func (l *ledger) with(id string, change func(*entry)) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.entries, func(e *entry) bool { return e.id == id })
	if at < 0 {
		at, l.entries = len(l.entries), append(l.entries, &entry{id: id})
	}
	change(l.entries[at])
	return *l.entries[at]
}

func (l *ledger) detach(id, handle string) { l.with(id, func(e *entry) { e.handle = handle }) }

func (l *ledger) lookUp(id string) entry { return l.with(id, func(*entry) {}) }

// answerTo waits for a turn to be settled.
func (l *ledger) answerTo(t *testing.T, id string) entry {
	t.Helper()
	adaptertest.Eventually(t, "the turn is settled", func() bool { return l.lookUp(id).answered })
	return l.lookUp(id)
}

func (l *ledger) Unanswered(_ context.Context, _, handle string) (ids []string, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.handle == handle && !e.answered {
			ids = append(ids, e.id)
		}
	}
	return ids, nil
}

func (l *ledger) Settle(_ context.Context, _, id string, result adapters.Result, failure *adapters.Failure) (settled bool, _ error) {
	l.with(id, func(e *entry) {
		if settled = e.handle != "" && !e.answered; settled {
			e.answered, e.result, e.failure = true, result, failure
			e.end(adapters.ErrSettled)
		}
	})
	return settled, nil
}

// routed gives a settled answer as Run's own.
type routed struct {
	adapters.Agent
	turns *ledger
}

func (r routed) Start(ctx context.Context) error {
	if starter, ok := r.Agent.(adapters.Starter); ok {
		return starter.Start(ctx)
	}
	return nil
}

func (r routed) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	return r.attend(ctx, turn, func(ctx context.Context) (adapters.Result, error) {
		return r.Agent.Run(ctx, turn, detaching{events, r.turns, turn.ID})
	})
}

func (r routed) attend(ctx context.Context, turn adapters.Turn, run func(context.Context) (adapters.Result, error)) (adapters.Result, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	if r.turns.with(turn.ID, func(e *entry) { e.end = end }).answered {
		end(adapters.ErrSettled)
	}
	result, err := run(ctx)
	switch settled := r.turns.lookUp(turn.ID); {
	case !errors.Is(err, adapters.ErrSettled):
		return result, err
	case settled.failure != nil:
		return adapters.Result{}, settled.failure
	default:
		return settled.result, nil
	}
}

type detaching struct {
	adapters.Events
	turns *ledger
	id    string
}

func (d detaching) Detach(handle string) error {
	d.turns.detach(d.id, handle)
	return d.Events.Detach(handle)
}
