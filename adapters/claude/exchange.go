package claude

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

// connection is a running program. Only the current turn reads from it.
type connection struct {
	child     *process.Child
	output    *bufio.Reader
	spec      process.Spec
	sessionID string

	writing sync.Mutex
}

func connect(child *process.Child, spec process.Spec, turn adapters.Turn) *connection {
	// Large enough for local.Lines to use as it is, so that nothing read ahead is lost between turns.
	return &connection{child: child, output: bufio.NewReaderSize(child.Stdout, 64<<10), spec: spec, sessionID: turn.Session.NativeID}
}

func (c *connection) send(message object) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = json.NewEncoder(c.child.Stdin).Encode(message) // if the program is gone, its exit tells why
}

// exchange is one turn on a connection.
type exchange struct {
	*local.Program
	turn       adapters.Turn
	events     adapters.Events
	message    object
	closeInput bool // nothing will follow the message

	conn      *connection
	approvals sync.WaitGroup
	retries   local.Retries
	preview   local.Reply
	answer    local.Reply // the text since the last tool call
	errorKind string      // the program's own word for why the model call failed
	resetsAt  int64
	result    adapters.Result
}

var errAnswered = errors.New("the turn has its answer")

func (e *exchange) run(ctx context.Context, conn *connection) (adapters.Result, error) {
	e.conn = conn
	ctx, cancel := context.WithCancel(ctx)
	defer e.approvals.Wait()
	defer cancel()
	go func() {
		conn.send(e.message)
		if e.closeInput {
			_ = conn.child.Stdin.Close()
		}
	}()
	var plain local.Reply // what a wrapper or a failed start prints
	err := local.Lines(func(line []byte) error {
		if event := gjson.ParseBytes(line); event.IsObject() && event.Get("type").Exists() {
			return e.handle(ctx, event)
		}
		plain.Add(string(line) + "\n")
		return nil
	})(conn.output)
	switch {
	case errors.Is(err, errAnswered):
		return e.result, nil
	case err != nil:
		return adapters.Result{}, err
	}
	exit := local.ExitOf(conn.child)
	exit.Stderr += "\n" + plain.Result().Text
	if e.isLost(exit.Stderr) {
		return adapters.Result{}, adapters.ErrSessionLost
	}
	return adapters.Result{}, e.ExitFailure(exit, "")
}

func (e *exchange) handle(ctx context.Context, event gjson.Result) error {
	switch event.Get("type").Str {
	case "stream_event":
		e.noteSession(event)
		e.stream(event)
	case "assistant":
		e.assistant(event)
	case "rate_limit_event":
		if info := event.Get("rate_limit_info"); info.Get("status").Str == "rejected" {
			e.resetsAt = info.Get("resetsAt").Int()
		}
	case "control_request":
		e.approvals.Go(func() { e.answerRequest(ctx, event) })
	case "system":
		if event.Get("subtype").Str == "api_retry" {
			return e.retry(event)
		}
	case "result":
		return e.finish(event)
	}
	return nil
}

// noteSession waits for the model's first words, before which there may be nothing to resume.
func (e *exchange) noteSession(event gjson.Result) {
	if id := event.Get("session_id").Str; id != "" && id != e.conn.sessionID {
		e.conn.sessionID = id
		e.events.Session(id)
	}
}

func isFromSubagent(event gjson.Result) bool { return event.Get("parent_tool_use_id").Str != "" }

func (e *exchange) stream(event gjson.Result) {
	text := event.Get("event.delta.text").Str
	if event.Get("event.content_block.type").Str == "text" && e.preview.Len() > 0 {
		text = "\n\n"
	}
	if !isFromSubagent(event) {
		if text = e.preview.Add(text); text != "" {
			e.events.Text(text)
		}
	}
}

func (e *exchange) assistant(event gjson.Result) {
	if kind := event.Get("error").Str; kind != "" {
		e.errorKind = kind
		return
	}
	for _, block := range event.Get("message.content").Array() {
		switch block.Get("type").Str {
		case "tool_use":
			e.answer = local.Reply{}
			e.events.Tool(activity(block.Get("name").Str, block.Get("input")))
		case "text":
			if !isFromSubagent(event) {
				e.answer.Add(block.Get("text").Str + "\n")
			}
		}
	}
}

func (e *exchange) answerRequest(ctx context.Context, event gjson.Result) {
	request := event.Get("request")
	response := controlResponse(event, object{"subtype": "error", "error": "not supported in chat"})
	if request.Get("subtype").Str == "can_use_tool" {
		response = permissionResponse(event, e.events.Approve(ctx, describe(request.Get("tool_name").Str, request.Get("input"))))
	}
	go e.conn.send(response) // the turn's end must not wait for a program that has stopped reading
}

var classes = map[string]adapters.Class{
	"authentication_failed": adapters.NotLoggedIn, "oauth_org_not_allowed": adapters.NotLoggedIn, "cloud_credential_error": adapters.NotLoggedIn,
	"rate_limit": adapters.RateLimited, "billing_error": adapters.RateLimited,
	"overloaded": adapters.Unavailable, "server_error": adapters.Unavailable,
}

func (e *exchange) retry(event gjson.Result) error {
	kind, wait := event.Get("error").Str, time.Duration(event.Get("retry_delay_ms").Int())*time.Millisecond
	class := cmp.Or(classes[kind], adapters.Unavailable)
	if !e.retries.GiveUp(e.events, class, int(event.Get("attempt").Int()), wait) {
		return nil
	}
	text := fmt.Sprintf("%s, status %s", kind, event.Get("error_status").Raw)
	if wait > time.Second { // a shorter one is the program's own choice, and not the service's
		text += fmt.Sprintf(", retry-after: %.0f", wait.Seconds())
	}
	return e.failure(class, text)
}

func (e *exchange) failure(class adapters.Class, text string) error {
	if e.resetsAt != 0 {
		text += fmt.Sprintf(" (resets_at: %d)", e.resetsAt)
	}
	return e.FailureOf(class, text)
}

func (e *exchange) isLost(text string) bool {
	return e.turn.Session.NativeID != "" && strings.Contains(text, "No conversation found")
}

func (e *exchange) finish(event gjson.Result) error {
	text := event.Get("result").Str
	cut := e.errorKind == "max_output_tokens" || event.Get("stop_reason").Str == "max_tokens"
	if event.Get("is_error").Bool() && (!cut || e.answer.Len() == 0) {
		if text = cmp.Or(text, event.Get("errors.0").Str, event.Get("subtype").Str); e.isLost(text) {
			return adapters.ErrSessionLost
		}
		return e.failure(cmp.Or(classes[e.errorKind], local.Classify(text)), text)
	}
	e.noteSession(event)
	if e.answer.Len() == 0 { // else result holds only the last piece of a long answer
		e.answer.Add(text)
	}
	e.result = e.answer.Result()
	if cut {
		e.result.Notes = append(e.result.Notes, "The reply was cut off at the model's output limit.")
	}
	usage := event.Get("usage")
	e.result.Usage.OutputTokens = usage.Get("output_tokens").Int()
	for _, key := range []string{"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"} {
		e.result.Usage.InputTokens += usage.Get(key).Int()
	}
	// total_cost_usd is the whole session's.
	for _, model := range event.Get("model_usage_since_last_result").Map() {
		e.result.Usage.CostUSD += model.Get("costUSD").Float()
	}
	return errAnswered
}
