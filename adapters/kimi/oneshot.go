package kimi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

// oneShot runs one process for each message. Which of the two programs is installed shows
// when it refuses the other's flags, before it has done anything.
type oneShot struct {
	*local.Program
	line  commandLine
	older atomic.Bool // try the older program's flags first
}

var errOtherProgram = errors.New("it refused its flags")

func newOneShot(program *local.Program, line commandLine) *oneShot {
	agent := &oneShot{Program: program, line: line}
	agent.older.Store(line.older)
	return agent
}

func (a *oneShot) Traits() adapters.Traits {
	return adapters.Traits{Timeout: defaultTimeout, Remembers: true, Local: true, Unrestricted: a.line.permissive}
}

func (a *oneShot) Close() error { return nil }

func (a *oneShot) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	switch {
	case a.line.permissive:
		turn.Tools = config.ToolsFull
	case turn.Tools == config.ToolsAsk: // print mode cannot ask
		turn.Tools = config.ToolsReadOnly
	}
	if turn.Tools == config.ToolsReadOnly && !a.CanConfine {
		turn.Tools = config.ToolsNone
	}
	first, second := a.runCurrent, a.runOlder
	older := a.older.Load() && turn.Tools != config.ToolsNone
	if older {
		first, second = second, first
	}
	result, err := first(ctx, turn, events)
	if errors.Is(err, errOtherProgram) {
		a.older.Store(!older)
		result, err = second(ctx, turn, events)
	}
	return result, err
}

func (a *oneShot) runCurrent(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	// Print mode never asks, and refuses the flags that say so.
	args := slices.DeleteFunc(slices.Clone(a.line.rest), func(arg string) bool { return parseArgs([]string{arg}).permissive })
	if turn.Session.NativeID != "" {
		args = without(args, "--agent", "--agent-file") // the session keeps its agent
	}
	args = append(complete(args, turn, turn.Session.NativeID, ""), "-p", "--stdin", "--output-format", "stream-json")
	spec, err := restricted(a.Program, turn, args, a.line.defaults...)
	if err != nil {
		return adapters.Result{}, a.StartFailure(ctx, err)
	}
	spec.Env = append(spec.Env, a.line.env...)
	var reply local.Reply
	var retries local.Retries
	text, _ := local.Prompt(turn, nil)
	exit, err := a.Program.Run(ctx, turn, spec, text, local.Lines(func(line []byte) error {
		event := gjson.ParseBytes(line)
		if event.Get("type").Str != "turn.step.retrying" {
			readEvent(event, &reply, events)
			return nil
		}
		report := "status " + event.Get("status_code").Raw + ": " + event.Get("error_message").Str
		wait := time.Duration(event.Get("delay_ms").Int()) * time.Millisecond
		return a.RetryFailure(&retries, events, report, int(event.Get("failed_attempt").Int()), wait)
	}))
	switch {
	case err != nil:
		return adapters.Result{}, err
	case exit.Code == 0:
		return reply.Result(), nil
	case turn.Session.NativeID != "" && reply.Len() == 0 && sessionIsGone(exit.Stderr):
		return adapters.Result{}, adapters.ErrSessionLost
	}
	return adapters.Result{}, a.failure(exit, "No such option")
}

func readEvent(event gjson.Result, reply *local.Reply, events adapters.Events) {
	if id := event.Get("session_id").Str; id != "" {
		events.Session(id)
	}
	if event.Get("role").Str != "assistant" {
		return
	}
	if text := event.Get("content").Str; text != "" {
		if reply.Len() > 0 {
			text = "\n\n" + text
		}
		events.Text(reply.Add(text))
	}
	for _, name := range event.Get("tool_calls.#.function.name").Array() {
		events.Tool(local.Quote(name.Str))
	}
}

func sessionIsGone(stderr string) bool {
	return strings.Contains(stderr, `Session "`) && (strings.Contains(stderr, "not found") || strings.Contains(stderr, "different directory"))
}

// runOlder passes the operator's args as they are. That program approves its own tools in
// print mode, so only confinement holds it back.
func (a *oneShot) runOlder(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	if turn.Tools == config.ToolsNone {
		return adapters.Result{}, &adapters.Failure{
			Class: adapters.Refused, Cause: errors.New("the older Kimi CLI cannot be restricted to this turn's tools"),
			Sentence: `This older Kimi cannot run without its tools. Install Kimi Code, or set tools = "full".`,
		}
	}
	args := a.Args
	if args == nil {
		args = olderArgs
	}
	session := cmp.Or(turn.Session.NativeID, uuid.NewString()) // it starts a session that it does not know
	stdin, _ := local.Prompt(turn, nil)
	message := ""
	if takesMessage(args) {
		if message, stdin = stdin, ""; strings.HasPrefix(message, "-") {
			message = " " + message // or it would be a flag
		}
	}
	spec, err := a.Spec(turn, complete(args, turn, session, message))
	if err != nil {
		return adapters.Result{}, err
	}
	spec.Confine = a.Confinement(turn, spec)
	var reply local.Reply
	exit, err := a.Program.Run(ctx, turn, spec, stdin, func(output io.Reader) error {
		_, err := io.Copy(&reply, output)
		return err
	})
	if err != nil {
		return adapters.Result{}, err
	}
	if exit.Code != 0 {
		exit.Stderr = strings.TrimSpace(exit.Stderr + "\n" + reply.Result().Text)
		return adapters.Result{}, a.failure(exit, "error: unknown option")
	}
	events.Session(session)
	return reply.Result(), nil
}

// failure explains an exit. wrongFlags is how the other program refuses this one's flags.
func (a *oneShot) failure(exit local.Exit, wrongFlags string) error {
	reported := ""
	if _, text, ok := strings.Cut("\n"+exit.Stderr, "\nerror: "); ok {
		reported = text
	}
	failure := a.ExitFailure(exit, reported)
	if strings.Contains(exit.Stderr, wrongFlags) {
		failure.Cause = errors.Join(errOtherProgram, failure.Cause)
	}
	return failure
}

// without removes flags that take a value.
func without(args []string, flags ...string) (kept []string) {
	for i := 0; i < len(args); i++ {
		if slices.Contains(flags, args[i]) {
			i++
		} else if !local.HasFlag(args[i:i+1], flags...) {
			kept = append(kept, args[i])
		}
	}
	return kept
}
