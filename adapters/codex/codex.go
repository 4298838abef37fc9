// Package codex drives the Codex CLI: "codex exec" for each message, or a warm "codex
// app-server" that an identity's sessions share.
package codex

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

type keys struct {
	Persistent bool `toml:"persistent"` // keep an app server warm, for streaming and approvals; default false
}

type agent struct {
	*local.Program
	keys
	line commandLine
	warm *process.Warm[*server]
}

var _ local.Login = (*agent)(nil)

// New returns the factory for codex-cli.
func New(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		a := &agent{Program: runtime.Program(cfg, local.Codex), warm: process.NewWarm[*server](runtime.Pool)}
		cfg.Decode(&a.keys)
		a.line = readArgs(cfg, a.Args)
		if a.Persistent {
			a.line.adaptToServer(cfg)
		}
		switch {
		case a.line.unrestricted && cfg.Tools != "":
			cfg.Warnf("tools", "has no effect, since args holds a permission flag: remove one of the two")
		case cfg.Tools == config.ToolsAsk && !a.Persistent:
			cfg.Warnf("tools", `acts as "read-only", since codex exec cannot ask: add persistent = true`)
		}
		return a
	}
}

func (a *agent) Traits() adapters.Traits {
	return adapters.Traits{Timeout: 10 * time.Minute, Remembers: true, Local: true, Unrestricted: a.line.unrestricted}
}

// errNoSandbox means that Codex could not confine itself here, and did nothing.
var errNoSandbox = errors.New("the sandbox did not start")

func (a *agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	run := a.runWarm
	if !a.Persistent {
		run = a.runOnce
		if turn.Tools == config.ToolsAsk {
			turn.Tools = config.ToolsReadOnly
		}
	}
	result, err := run(ctx, turn, events)
	if errors.Is(err, errNoSandbox) && turn.Tools != config.ToolsNone && !a.line.unrestricted {
		a.Host.Log.Warn("Codex cannot start its sandbox, which needs user namespaces on Linux", "agent", a.AgentID, "cause", errors.Unwrap(err))
		events.Notice("Its sandbox does not start on this machine, so it answers without files or commands. The log has the details.")
		turn.Tools = config.ToolsNone
		result, err = run(ctx, turn, events)
	}
	if ctx.Err() != nil {
		return adapters.Result{}, context.Cause(ctx)
	}
	return result, err
}

// explainStart recognises why a thread did not start, and otherwise returns failure.
func explainStart(turn adapters.Turn, text string, failure *adapters.Failure) error {
	switch {
	case turn.Session.NativeID != "" && strings.Contains(text, "no rollout found"):
		return adapters.ErrSessionLost
	case strings.Contains(text, "fs sandbox helper failed"):
		failure.Cause = errors.Join(errNoSandbox, failure.Cause)
	case strings.Contains(text, "active writer"):
		failure.Sentence = "This session is open in another Codex. Close it there, or start a new one."
	}
	return failure
}

func (a *agent) Close() error {
	a.warm.Close()
	return nil
}

// errCutOff ends a turn whose answer reached the model's limit, which Codex would ask for again.
var errCutOff = errors.New("the answer was cut off")

// progress is what both modes gather during a turn.
type progress struct {
	*local.Program
	events  adapters.Events
	retries local.Retries
	answer  string // the latest message
	usage   adapters.Usage
}

// retry takes a report such as "Reconnecting... 2/5 (cause)", and returns an error to end the turn with.
func (p *progress) retry(report string) error {
	attempt := 2
	if strings.Contains(report, "... 1/") {
		attempt = 1
	}
	class := local.Classify(report)
	if class == adapters.Refused {
		class = adapters.Unavailable
	}
	switch {
	case p.answer != "" && strings.Contains(report, "max_output_tokens"):
		return errCutOff
	case p.retries.GiveUp(p.events, class, attempt, 0):
		return p.FailureOf(class, report)
	}
	return nil
}

// failed explains the error with which a turn ended. class is "" if Codex gave none.
func (p *progress) failed(class adapters.Class, message string) error {
	if p.answer != "" && strings.Contains(message, "max_output_tokens") {
		return errCutOff
	}
	return p.FailureOf(cmp.Or(class, local.Classify(message)), message)
}

// result returns the answer, unless the turn ended with a failure.
func (p *progress) result(err error) (adapters.Result, error) {
	var reply local.Reply
	reply.Add(p.answer)
	result := reply.Result()
	result.Usage = p.usage
	if errors.Is(err, errCutOff) {
		result.Notes = append(result.Notes, "The reply was cut off at the model's output limit.")
	} else if err != nil {
		return adapters.Result{}, err
	}
	return result, nil
}
