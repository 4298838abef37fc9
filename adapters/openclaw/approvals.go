package openclaw

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
)

// approvals puts the commands that a run wants approved to the person, each once.
type approvals struct {
	run    *run
	ctx    context.Context
	cancel func()
	asking sync.WaitGroup

	mu    sync.Mutex
	asked map[string]context.CancelFunc // by OpenClaw's id for the request
}

func newApprovals(ctx context.Context, run *run) *approvals {
	ctx, cancel := context.WithCancel(ctx)
	return &approvals{run: run, ctx: ctx, cancel: cancel, asked: map[string]context.CancelFunc{}}
}

// catchUp asks what the gateway requested while we were not connected.
func (a *approvals) catchUp(ctx context.Context, conn *connection) {
	var pending json.RawMessage
	if conn.call(ctx, "exec.approval.list", object{}, &pending) != nil {
		return // the run's next request meets a lost connection too
	}
	for _, approval := range gjson.ParseBytes(pending).Array() {
		if approval.Get("request.sessionKey").Str == a.run.key {
			a.ask(approval)
		}
	}
}

func (a *approvals) ask(approval gjson.Result) {
	id := approval.Get("id").Str
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asked[id] != nil {
		return
	}
	ctx, cancel := context.WithCancel(a.ctx)
	a.asked[id] = cancel
	a.asking.Go(func() {
		defer cancel()
		decision := "deny"
		if a.run.events.Approve(ctx, adapters.Approval{Action: "run a command", Detail: approval.Get("request.command").Str}).Allowed {
			decision = "allow-once"
		}
		if ctx.Err() != nil { // nobody decided: after a restart, the person is asked again
			return
		}
		err := a.run.socket.persist(ctx, func(conn *connection) error {
			return conn.call(ctx, "exec.approval.resolve", object{"id": id, "decision": decision}, nil)
		})
		if err != nil && ctx.Err() == nil {
			a.run.socket.host.Log.Warn("OpenClaw did not take a decision", "turn", a.run.turn.ID, "error", err)
			a.run.events.Notice("OpenClaw did not take that decision. The request may have expired there.")
		}
	})
}

// withdraw stops asking what has been decided, here or in OpenClaw's own interface.
func (a *approvals) withdraw(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cancel := a.asked[id]; cancel != nil {
		cancel()
	}
	a.asked[id] = func() {}
}

func (a *approvals) close() {
	a.cancel()
	a.asking.Wait()
}
