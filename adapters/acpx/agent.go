// Package acpx drives an ACP agent through acpx, which keeps its named sessions.
package acpx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

type agent struct {
	program *local.Program // acpx itself
	name    string         // the agent, as acpx calls it
	profile profile
}

var _ adapters.SessionLister = (*agent)(nil)

var typeable = regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`)

// New makes the kind acpx.
func New(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		program := runtime.Program(cfg, local.Vendor{})
		cfg.Inert("args")
		a := &agent{program: program, name: program.Command, profile: profileOf(program.Command)}
		program.Command, program.Vendor = "acpx", a.profile.vendor
		program.Vendor.LoginArgs = nil
		program.Vendor.Variables = append(slices.Clone(program.Vendor.Variables), "ACPX_*")
		return a
	}
}

// Traits says Unrestricted since acpx only answers the requests that an agent chooses to make.
func (a *agent) Traits() adapters.Traits {
	return adapters.Traits{Timeout: 5 * time.Minute, Remembers: true, Unrestricted: true, Local: true}
}

func (a *agent) Close() error { return nil }

func (a *agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	args, err := a.prepare(ctx, turn)
	if err != nil {
		return adapters.Result{}, err
	}
	// The prefix also keeps text from being read as a slash command, or as acpx's JSON prompt.
	text, _ := local.Prompt(turn, nil)
	t := &transcript{events: events, resuming: turn.Session.NativeID}
	exit, err := a.call(ctx, turn, "[From: "+turn.Identity+"] "+text, local.Lines(t.read), append(args, "-f", "-")...)
	switch {
	case err != nil:
		return adapters.Result{}, err
	case t.stopReason != "": // acpx exits 5 after a refused request, whatever the agent then said
		return t.result(a.program)
	case exit.Code == exitNoSession && t.resuming != "":
		return adapters.Result{}, adapters.ErrSessionLost
	default:
		return adapters.Result{}, a.failure(exit, t.problem)
	}
}

// prepare makes sure that acpx has the turn's session, and returns the command that prompts it.
func (a *agent) prepare(ctx context.Context, turn adapters.Turn) ([]string, error) {
	mode := a.profile.askingMode
	if turn.Session.OneOff && mode != "" {
		return []string{"exec", "--config-option", "mode=" + mode}, nil
	} else if turn.Session.OneOff {
		return []string{"exec"}, nil
	}
	name, verb := a.program.SessionName(turn), "ensure" // a named one may have been made outside chat
	if turn.Session.Name == "" {
		name, verb = fmt.Sprint(local.OwnerMark(turn), "@", turn.Session.ID), "new"
	}
	var err error
	if turn.Session.NativeID == "" {
		if _, err = a.control(ctx, turn, "sessions", verb, "--name", name); err == nil && mode != "" {
			_, err = a.control(ctx, turn, "set-mode", mode, "-s", name) // acpx restores it from then on
		}
	}
	return []string{"prompt", "-s", name}, err
}

// ListSessions returns the open sessions of the turn's directory that are its identity's and scope's.
func (a *agent) ListSessions(ctx context.Context, turn adapters.Turn) (names []string, err error) {
	dir, err := os.Stat(turn.Dir)
	if err != nil {
		return nil, nil // no session can be in a directory that is not there
	}
	records, err := a.control(ctx, turn, "sessions", "list", "--local")
	for _, record := range records.Array() {
		stored := record.Get("name").Str
		turn.Session = adapters.Session{Scope: turn.Session.Scope, Name: strings.TrimPrefix(stored, local.OwnerMark(turn))}
		if record.Get("closed").Bool() || !typeable.MatchString(turn.Session.Name) || a.program.SessionName(turn) != stored {
			continue
		}
		if its, err := os.Stat(record.Get("cwd").Str); err == nil && os.SameFile(dir, its) {
			names = append(names, turn.Session.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// control runs a command that answers with one JSON value.
func (a *agent) control(ctx context.Context, turn adapters.Turn, args ...string) (answer gjson.Result, err error) {
	exit, err := a.call(ctx, turn, "", local.Lines(func(line []byte) error {
		answer = gjson.ParseBytes(line)
		return nil
	}), args...)
	if err == nil && exit.Code != 0 {
		err = a.failure(exit, answer.Get("error"))
	}
	if err != nil {
		return gjson.Result{}, err
	}
	return answer, nil
}

// call runs acpx once. The queue owner that it leaves behind ends with it, like any descendant.
func (a *agent) call(ctx context.Context, turn adapters.Turn, stdin string, output func(io.Reader) error, args ...string) (local.Exit, error) {
	spec, err := a.program.Spec(turn, nil)
	if err == nil {
		err = a.restrict(&spec, turn)
	}
	if err != nil {
		return local.Exit{}, a.program.StartFailure(ctx, err)
	}
	// Where descendants cannot be followed, its short life ends the queue owner instead.
	options := []string{"--format", "json", "--json-strict", "--ttl", "1"}
	if turn.Model != "" {
		options = append(options, "--model="+turn.Model)
	}
	spec.Args = slices.Concat(options, permissions(turn.Tools, spec.Confine != nil), []string{a.name}, args)
	exit, err := a.program.Run(ctx, turn, spec, stdin, output)
	if failure, ok := errors.AsType[*adapters.Failure](err); ok && failure.Class == adapters.NotInstalled {
		failure.Sentence = "It needs acpx, which is not on its PATH. Install it with: npm install -g acpx"
	}
	return exit, err
}

const (
	exitNoSession    = 4
	codeAuthRequired = -32000
)

// failure explains an exit, given the JSON-RPC error that acpx printed, if any.
func (a *agent) failure(exit local.Exit, problem gjson.Result) error {
	message, detail := problem.Get("message").Str, problem.Get("data.detailCode").Str
	switch {
	case detail == "AGENT_SPAWN_ENOENT":
		return &adapters.Failure{Class: adapters.NotInstalled, Sentence: "The agent that acpx should run is not installed.", Cause: errors.New(message)}
	case detail == "AUTH_REQUIRED", problem.Get("code").Int() == codeAuthRequired:
		return a.program.FailureOf(adapters.NotLoggedIn, message)
	case strings.Contains(detail, "DISCONNECTED"), detail == "AGENT_STARTUP_FAILED":
		return a.program.FailureOf(adapters.Crashed, message)
	default:
		return a.program.ExitFailure(exit, message)
	}
}
