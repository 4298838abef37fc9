// Package command makes an agent of any program that answers a message on its standard output.
package command

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

type settings struct {
	PTY bool `toml:"pty"` // run it on a terminal; default false
}

type agent struct {
	settings
	program  *local.Program
	timeout  time.Duration
	inArgs   bool // the message goes in an argument, and not on stdin
	confined bool
}

// New makes the kinds cli and exec, which take the message as an argument if args place it.
func New(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		a := newAgent(runtime, cfg, 30*time.Second)
		if a.program.Args == nil {
			a.program.Args = []string{"-m", messagePlaceholder}
		}
		a.inArgs = slices.ContainsFunc(a.program.Args, func(arg string) bool { return strings.Contains(arg, messagePlaceholder) })
		return a
	}
}

// NewArtifact makes the kind artifact-cli, which always takes the message on stdin.
func NewArtifact(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent { return newAgent(runtime, cfg, 2*time.Minute) }
}

func newAgent(runtime *local.Runtime, cfg config.Agent, timeout time.Duration) *agent {
	a := &agent{program: runtime.Program(cfg, local.Vendor{}), timeout: timeout}
	cfg.Decode(&a.settings)
	// We cannot know what a program needs to write, so it is confined only on request.
	a.confined = cfg.Tools != "" && cfg.Tools != config.ToolsFull
	if a.confined && !runtime.CanConfine && cfg.Host == "" { // a host is asked when it is used
		cfg.Errorf("tools", "cannot be enforced on a plain command without Linux's Landlock: remove it, and name this agent only in trusted routes")
	}
	return a
}

func (a *agent) Traits() adapters.Traits {
	return adapters.Traits{Timeout: a.timeout, Unrestricted: true, Local: true}
}

func (a *agent) Close() error { return nil }

func (a *agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	var notes []string
	spec, stdin, err := a.invocation(turn)
	if err != nil && turn.Context != "" {
		turn.Context, notes = "", []string{"The earlier conversation could not be passed to this agent."}
		spec, stdin, err = a.invocation(turn)
	}
	if err != nil {
		return adapters.Result{}, err
	}
	if a.confined && turn.Tools != config.ToolsFull {
		a.confine(&spec, turn)
	}

	var reply local.Reply
	run := a.program.Run
	if a.PTY {
		run = a.runOnTerminal
	}
	exit, err := run(ctx, turn, spec, stdin, local.Lines(func(line []byte) error {
		text := string(line)
		if a.PTY {
			text = visible(text)
		}
		if reply.Len() > 0 {
			text = "\n" + text
		}
		if kept := reply.Add(text); kept != "" {
			events.Text(kept)
		}
		return nil
	}))
	if err != nil {
		return adapters.Result{}, err
	}
	result := reply.Result()
	if exit.Code != 0 {
		if exit.Stderr == "" { // a terminal has no stream for errors, and some programs use none
			exit.Stderr = result.Text[max(0, len(result.Text)-(4<<10)):]
		}
		return adapters.Result{}, a.program.ExitFailure(exit, "")
	}
	result.Notes = append(notes, result.Notes...)
	return result, nil
}

func (a *agent) confine(spec *process.Spec, turn adapters.Turn) {
	turn.Tools = config.ToolsReadOnly // a program cannot ask, and cannot run without reading
	spec.Confine = a.program.Confinement(turn, *spec)
	if turn.OutDir != "" {
		spec.Confine.Write = append(spec.Confine.Write, turn.OutDir)
	}
}

func refusal(sentence string) error {
	return &adapters.Failure{Class: adapters.Refused, Sentence: sentence}
}
