package codex

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// maxThreads bounds a server's memory: with this many loaded, it is replaced when next idle.
const maxThreads = 64

func (a *agent) runWarm(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	// The process is the same for all turns: directory, variables and permissions go with each thread.
	spec, err := a.Spec(adapters.Turn{Dir: "/"}, a.line.flags)
	if err != nil {
		return adapters.Result{}, err
	}
	lease, err := a.warm.Acquire(ctx, turn.Identity, turn.Identity, func() (process.Spec, error) { return spec, nil }, a.connect)
	if err != nil {
		return adapters.Result{}, a.StartFailure(ctx, err)
	}
	defer lease.Release()

	thread, loaded, err := lease.Conn.open(ctx, turn.Session.NativeID, a.threadParams(spec, turn))
	if err != nil {
		return adapters.Result{}, a.explainCall(lease, turn, err)
	}
	if loaded >= maxThreads {
		lease.Retire()
	}
	run := &warmTurn{
		progress: progress{Program: a.Program, events: events}, server: lease.Conn, turn: turn, thread: thread,
		changes: map[string]adapters.Approval{}, started: make(chan struct{}), ended: make(chan struct{}), outcome: make(chan error, 1),
	}
	halted, err := run.run(ctx, a.turnParams(turn, thread))
	if !halted {
		lease.Kill()
	}
	if failure, ok := errors.AsType[*adapters.Failure](err); ok && failure.Class == adapters.NotLoggedIn {
		lease.Retire() // only a new process reads a new login
	}
	return run.result(a.explainCall(lease, turn, err))
}

func (a *agent) explainCall(lease *process.Lease[*server], turn adapters.Turn, err error) error {
	if text, ok := errors.AsType[refusal](err); ok {
		return explainStart(turn, string(text), a.Failure(string(text)))
	}
	if errors.Is(err, errServerGone) {
		exit := local.ExitOf(lease.Child)
		return &adapters.Failure{ // its log holds every turn's errors, so it cannot give the class
			Class: adapters.Crashed, Cause: a.ExitFailure(exit, "").Cause,
			Sentence: "Its program ended before it answered. The next message starts it again.",
		}
	}
	return err
}

func (a *agent) threadParams(spec process.Spec, turn adapters.Turn) object {
	settings := a.settings(spec, turn)
	params := object{"cwd": turn.Dir, "config": settings, "approvalsReviewer": "user"}
	switch {
	case a.line.unrestricted:
		params["runtimeWorkspaceRoots"] = []string{turn.Dir, turn.Workspace}
	case turn.Tools == config.ToolsAsk:
		params["approvalPolicy"] = "untrusted"
	case turn.Tools == config.ToolsFull:
		params["approvalPolicy"] = "on-request"
	default:
		params["approvalPolicy"] = "never"
	}
	if a.lacksTools(turn) {
		params["sandbox"] = "read-only"
	}
	if turn.Model != "" {
		params["model"] = turn.Model
	}
	if turn.Session.OneOff {
		params["ephemeral"] = true
	}
	maps.Copy(params, a.line.thread)
	return params
}

func (a *agent) turnParams(turn adapters.Turn, thread string) object {
	text, images := local.Prompt(turn, artifacts.File.IsImage)
	var input []object
	for _, image := range images {
		input = append(input, object{"type": "localImage", "path": image.Path})
	}
	params := object{"threadId": thread, "input": append(input, object{"type": "text", "text": text})}
	if a.lacksTools(turn) {
		params["environments"] = []object{} // so not even apply_patch works
	}
	return params
}

// warmTurn is a turn on an app server. While it follows its thread, the server's lock guards it.
type warmTurn struct {
	progress
	server *server
	turn   adapters.Turn
	thread string

	id             string        // set before started closes
	started, ended chan struct{} // as the server reports
	outcome        chan error    // holds the first reason to finish
	preview        local.Reply
	changes        map[string]adapters.Approval // by item, since a request does not repeat them
	ask            func(id gjson.Result, approval adapters.Approval)
}

// run returns once the turn is over. halted is false if the server may still be working on it.
func (t *warmTurn) run(ctx context.Context, params object) (halted bool, err error) {
	var approvals sync.WaitGroup
	asking, stopAsking := context.WithCancel(ctx)
	t.ask = func(id gjson.Result, approval adapters.Approval) {
		approvals.Go(func() {
			decision := "decline"
			if t.events.Approve(asking, approval).Allowed {
				decision = "accept"
			} else if asking.Err() != nil {
				return // the interrupt withdraws it, where a refusal would let the model go on
			}
			go t.server.send(object{"id": json.RawMessage(id.Raw), "result": object{"decision": decision}})
		})
	}
	t.server.follow(t.thread, t)
	defer approvals.Wait()
	defer stopAsking()
	defer t.server.follow(t.thread, nil)

	if _, err = t.server.call(ctx, "turn/start", params); err != nil && ctx.Err() == nil {
		return true, err
	}
	if t.thread != t.turn.Session.NativeID { // a thread without a turn is not saved
		t.events.Session(t.thread)
	}
	select {
	case err = <-t.outcome:
	case <-t.server.gone:
		if err = errServerGone; len(t.outcome) > 0 {
			err = <-t.outcome
		}
		return true, err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return err == nil || t.halt(), err
}

// halt ends the turn and the commands that it started, and reports whether the server did so in time.
func (t *warmTurn) halt() bool {
	ctx, cancel := context.WithTimeout(context.Background(), process.Grace)
	defer cancel()
	await := func(event <-chan struct{}) bool {
		select {
		case <-event:
			return true
		case <-t.server.gone:
		case <-ctx.Done():
		}
		return false
	}
	if !await(t.started) {
		return false
	}
	// This is refused if the turn has ended by itself.
	_, _ = t.server.call(ctx, "turn/interrupt", object{"threadId": t.thread, "turnId": t.id})
	if !await(t.ended) {
		return false
	}
	_, err := t.server.call(ctx, "thread/backgroundTerminals/clean", object{"threadId": t.thread}) // an interrupt leaves commands running
	return err == nil
}

func (t *warmTurn) finish(err error) {
	select {
	case t.outcome <- err:
	default:
	}
}

func (t *warmTurn) takeRequest(method string, id, params gjson.Result) (taken bool) {
	change, known := t.changes[params.Get("itemId").Str]
	switch {
	case method == "item/commandExecution/requestApproval":
		t.ask(id, describeCommand(params, t.turn.Dir))
	case method == "item/fileChange/requestApproval" && known:
		t.ask(id, change)
	default:
		t.events.Notice("It asked for something that cannot be answered from chat, and was refused.")
		return false
	}
	return true
}

func (t *warmTurn) takeNotification(method string, params gjson.Result) {
	if method == "turn/started" && t.id == "" {
		t.id = params.Get("turn.id").Str
		close(t.started)
	}
	if id := params.Get("turnId").Str + params.Get("turn.id").Str; id != t.id || id == "" {
		return // about an earlier turn, or none
	}
	switch method {
	case "item/agentMessage/delta":
		t.showText(params.Get("delta").Str)
	case "item/started":
		t.itemStarted(params.Get("item"))
	case "item/completed":
		if item := params.Get("item"); item.Get("type").Str == "agentMessage" {
			t.answer = item.Get("text").Str
		}
	case "thread/tokenUsage/updated":
		t.usage.InputTokens += params.Get("tokenUsage.last.inputTokens").Int()
		t.usage.OutputTokens += params.Get("tokenUsage.last.outputTokens").Int()
	case "error":
		if params.Get("willRetry").Bool() {
			if err := t.retry(errorText(params.Get("error"))); err != nil {
				t.finish(err)
			}
		}
	case "turn/completed":
		t.completed(params.Get("turn"))
	}
}

func (t *warmTurn) showText(delta string) {
	if delta = t.preview.Add(delta); delta != "" {
		t.events.Text(delta)
	}
}

func (t *warmTurn) itemStarted(item gjson.Result) {
	switch kind := item.Get("type").Str; {
	case kind == "agentMessage" && t.preview.Len() > 0:
		t.showText("\n\n")
	case kind == "fileChange":
		t.changes[item.Get("id").Str] = describeChange(item)
	}
	showActivity(t.events, item)
}

var classes = map[string]adapters.Class{
	"usageLimitExceeded": adapters.RateLimited, "rateLimitExceeded": adapters.RateLimited, "apiKeySpendLimitExceeded": adapters.RateLimited,
	"projectSpendLimitExceeded": adapters.RateLimited, "organizationSpendLimitExceeded": adapters.RateLimited,
	"unauthorized": adapters.NotLoggedIn, "serverOverloaded": adapters.Unavailable, "internalServerError": adapters.Unavailable,
}

func (t *warmTurn) completed(turn gjson.Result) {
	switch turn.Get("status").Str {
	case "completed":
		t.finish(nil)
	case "failed":
		t.finish(t.failed(classes[turn.Get("error.codexErrorInfo").Str], errorText(turn.Get("error"))))
	default:
		t.finish(t.FailureOf(adapters.Refused, "the turn was interrupted"))
	}
	select {
	case <-t.ended:
	default:
		close(t.ended)
	}
}

func errorText(failure gjson.Result) string {
	if details := failure.Get("additionalDetails").Str; details != "" {
		return failure.Get("message").Str + " (" + details + ")"
	}
	return failure.Get("message").Str
}
