package acp

import (
	"context"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

const (
	// cancelGrace is how long an agent has to end a cancelled turn before its process is ended.
	cancelGrace = 3 * time.Second
	// cancelEvery repeats the cancel, since one that overtakes its prompt is ignored.
	cancelEvery = 500 * time.Millisecond
)

// run is one turn on one process.
type run struct {
	ctx    context.Context
	giveUp context.CancelCauseFunc // cancels the turn, with a failure as its outcome
	agent  *Agent
	lease  *process.Lease[*conn]
	conn   *conn
	turn   adapters.Turn
	events adapters.Events

	mu        sync.Mutex
	session   *session // set while the prompt is out
	over      chan struct{}
	asking    sync.WaitGroup
	reply     local.Reply
	paragraph bool // a tool was used since the last text
	failed    bool // the agent said so, and its text from then on is the error
	errorText local.Reply
	refused   bool // a permission was refused
	calls     map[string]*toolCall
	files     outgoing
	usage     adapters.Usage
	retries   local.Retries
	retried   int // reports since the last text or tool
}

// watch halts the agent's work if the turn's context ends before finish is called.
func (r *run) watch() (finish func()) {
	finished, halted := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(r.ctx, func() {
		defer close(halted)
		var sending sync.WaitGroup
		defer sending.Wait() // or a late cancel could hit the next turn
		for deadline := time.After(cancelGrace); ; {
			sending.Go(r.cancel)
			select {
			case <-finished:
				return
			case <-time.After(cancelEvery):
			case <-deadline:
				r.conn.sacrificed.Store(true)
				r.lease.Kill()
				return
			}
		}
	})
	return func() {
		if close(finished); !stop() {
			<-halted
		}
	}
}

func (r *run) cancel() {
	r.mu.Lock()
	s := r.session
	r.mu.Unlock()
	if s != nil {
		_ = r.conn.rpc.SendNotification(context.Background(), sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: sdk.SessionId(s.id)})
	}
}

func (r *run) prompt(s *session) (adapters.Result, error) {
	blocks, err := promptBlocks(r.turn, r.conn.offers.PromptCapabilities)
	if err != nil {
		return adapters.Result{}, &adapters.Failure{Class: adapters.Refused, Sentence: "An attached file could not be read. Send it again.", Cause: err}
	}
	if !r.conn.alive() {
		return adapters.Result{}, r.died(true)
	}
	r.attach(s)
	// A cancelled turn ends with the agent's answer too, and only then is the session free.
	response, err := sdk.SendRequest[sdk.PromptResponse](r.conn.rpc, context.Background(), sdk.AgentMethodSessionPrompt,
		sdk.PromptRequest{SessionId: sdk.SessionId(s.id), Prompt: blocks})
	r.attach(nil)
	close(r.over)
	r.asking.Wait()

	switch {
	case r.ctx.Err() != nil:
		if r.agent.profile.HoldsOn && r.calls != nil {
			r.lease.Retire()
		}
		return adapters.Result{}, context.Cause(r.ctx)
	case err != nil && !r.conn.alive():
		return adapters.Result{}, r.died(unsent(err))
	case err != nil:
		failure := r.agent.failure(r.conn, err)
		if failure.Class == adapters.Refused && r.conn.canResume() {
			r.lease.Retire() // what it wraps may have died
		}
		return adapters.Result{}, failure
	}
	return r.result(response)
}

// attach routes a session's updates to this turn, or with nil stops doing so.
func (r *run) attach(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s != nil {
		s.run.Store(r)
	} else {
		r.session.run.Store(nil)
	}
	r.session = s
}

// died explains the end of the process. The turn may run again if it cannot have done anything.
func (r *run) died(beforePrompt bool) error {
	failure := r.agent.failure(r.conn, nil)
	r.lease.Kill()
	if beforePrompt || r.conn.sacrificed.Load() && r.turn.Tools == config.ToolsNone && r.agent.profile.Modes != nil {
		return again{failure}
	}
	return failure
}

func (r *run) result(response sdk.PromptResponse) (adapters.Result, error) {
	result := r.reply.Result()
	switch {
	case r.failed && r.errorText.Len() > 0:
		return adapters.Result{}, r.agent.program.Failure(r.errorText.Result().Text)
	case isErrorReply(result.Text):
		return adapters.Result{}, r.agent.program.Failure(result.Text)
	}
	switch response.StopReason {
	case sdk.StopReasonMaxTokens:
		result.Notes = append(result.Notes, "The reply was cut off at the model's output limit.")
	case sdk.StopReasonMaxTurnRequests:
		result.Notes = append(result.Notes, "The agent stopped at its limit of steps for one turn.")
	case sdk.StopReasonRefusal:
		result.Notes = append(result.Notes, "The model declined to go on.")
	case sdk.StopReasonCancelled:
		if r.refused && result.Text == "" {
			result.Text = "Stopped, since the request was not approved."
		} else {
			result.Notes = append(result.Notes, "The agent ended the turn early.")
		}
	}
	result.Usage = r.usage
	if used := response.Usage; used != nil {
		result.Usage.InputTokens = used.InputTokens + orZero(used.CachedReadTokens) + orZero(used.CachedWriteTokens)
		result.Usage.OutputTokens = used.OutputTokens
	}
	r.files.store(r.ctx, r.agent.program.Host, r.turn, &result)
	return result, nil
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// update runs on the goroutine that reads the process, so it must not block.
func (r *run) update(update gjson.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == nil {
		return
	}
	switch update.Get("sessionUpdate").Str {
	case "agent_message_chunk":
		r.addContent(update.Get("content"))
	case "tool_call", "tool_call_update":
		r.retried = 0
		r.track(update)
	case "current_mode_update":
		r.session.mode = update.Get("currentModeId").Str // the next turn sets it back
	case "usage_update":
		if cost := update.Get("cost"); cost.Get("currency").Str == "USD" { // the session's total
			total := cost.Get("amount").Num
			if r.session.costKnown {
				r.usage.CostUSD += max(0, total-r.session.cost)
			}
			r.session.cost, r.session.costKnown = total, true
		}
	case "session_info_update":
		r.failed = r.failed || update.Get("_meta.codex.threadStatus.type").Str == "systemError"
		if report := update.Get("_meta.codex.error"); report.Get("willRetry").Bool() {
			r.retrying(report.Get("additionalDetails").Str+" "+report.Get("message").Str, 0)
		}
	}
}

func (r *run) addContent(block gjson.Result) {
	text := block.Get("text").Str
	if block.Get("type").Str != "text" {
		text = r.files.add(block)
	}
	if r.failed {
		r.errorText.Add(text)
		return
	}
	if r.isRetryReport(text) {
		return
	}
	r.retried = 0
	first := r.reply.Len() == 0
	if r.paragraph && !first && text != "" {
		text = "\n\n" + text
	}
	// An error is no preview, and would pass for work done when a fallback agent is considered.
	if text = r.reply.Add(text); text != "" && (!first || !isErrorReply(text)) {
		r.paragraph = false
		r.events.Text(text)
	}
}
