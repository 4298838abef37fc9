// Package acp drives agents that speak the Agent Client Protocol on stdio. Their processes stay
// warm in the pool, and their sessions are resumed on demand.
package acp

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

const (
	defaultTimeout = 5 * time.Minute
	maxAttempts    = 3
)

// New makes the factory of the kind "acp". It restricts the programs that profiles describe.
func New(runtime *local.Runtime, profiles ...*Profile) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		program := runtime.Program(cfg, local.Vendor{})
		profile := chooseProfile(cfg, program, profiles)
		program.Vendor = profile.Vendor
		return NewAgent(program, profile, defaultTimeout)
	}
}

// Agent is an ACP agent.
type Agent struct {
	program    *local.Program
	profile    *Profile
	timeout    time.Duration
	warm       *process.Warm[*conn]
	nobodysDir string

	// modelByFlag is set once the agent has shown that it offers no choice of model in a session.
	modelByFlag atomic.Bool

	mu   sync.Mutex
	open map[int64]*session // by adapters.Session.ID
}

var _ local.Login = (*Agent)(nil)

// NewAgent is for kinds whose warm mode is ACP.
func NewAgent(program *local.Program, profile *Profile, timeout time.Duration) *Agent {
	return &Agent{
		program: program, profile: profile, timeout: timeout,
		warm: process.NewWarm[*conn](program.Pool), open: map[int64]*session{},
		nobodysDir: filepath.Join(program.Host.Dirs.Workspaces(), ".shared"),
	}
}

// Traits implements adapters.Agent.
func (a *Agent) Traits() adapters.Traits {
	return adapters.Traits{Timeout: a.timeout, Remembers: true, Local: true, SharedOutDir: true, Unrestricted: a.profile.Modes == nil}
}

// Login implements local.Login.
func (a *Agent) Login() (process.Spec, error) {
	spec, err := a.program.Login()
	if vendor := a.profile.Vendor.Command; !slices.Contains(a.profile.Programs, vendor) {
		spec.Command = vendor // the ACP program only wraps it
	}
	return spec, err
}

// Close implements adapters.Agent.
func (a *Agent) Close() error {
	a.warm.Close()
	return nil
}

// again marks a failure after which the turn can safely run on another process.
type again struct{ error }

func (e again) Unwrap() error { return e.error }

// Run implements adapters.Agent.
func (a *Agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	if turn.Tools == config.ToolsReadOnly && a.profile.CanRead != nil && !a.profile.CanRead(a.program) {
		turn.Tools, turn.OutDir = config.ToolsNone, ""
	}
	for attempt := 1; ; attempt++ {
		result, err := a.attempt(ctx, &turn, events)
		if ctx.Err() != nil {
			return adapters.Result{}, context.Cause(ctx)
		}
		if _, retry := errors.AsType[again](err); !retry || attempt == maxAttempts {
			return result, err
		}
	}
}

func (a *Agent) attempt(ctx context.Context, turn *adapters.Turn, events adapters.Events) (adapters.Result, error) {
	lease, err := a.acquire(ctx, *turn)
	if err != nil {
		return adapters.Result{}, a.program.StartFailure(ctx, err)
	}
	defer lease.Release()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	r := &run{ctx: ctx, giveUp: giveUp, agent: a, lease: lease, conn: lease.Conn, turn: *turn, events: events, over: make(chan struct{})}
	defer r.watch()()

	s, err := r.openSession()
	if s != nil {
		defer a.rest(lease, s, turn.Session.OneOff)
	}
	if err != nil {
		return adapters.Result{}, err
	}
	if turn.Session.NativeID != s.id {
		turn.Session.NativeID = s.id
		events.Session(s.id)
	}
	return r.prompt(s)
}

// acquire finds the process for a turn. Turns share one when it would be started the same way.
func (a *Agent) acquire(ctx context.Context, turn adapters.Turn) (*process.Lease[*conn], error) {
	if turn.Tools == config.ToolsNone && turn.OutDir == "" && !a.profile.ProcessPerSession {
		// The process belongs to nobody: each session names its own directory.
		if turn.Dir == turn.Workspace {
			turn.Dir = a.nobodysDir
		}
		turn.Workspace = ""
	}
	key := []string{string(turn.Tools), turn.Workspace, turn.Dir, turn.OutDir}
	if a.profile.ProcessPerSession {
		key = append(key, strconv.FormatInt(turn.Session.ID, 10))
	}
	args, byFlag := a.program.Args, turn.Model != "" && a.modelByFlag.Load()
	if byFlag {
		args, key = slices.Concat(args, []string{"--model", turn.Model}), append(key, turn.Model)
	}
	describe := func() (process.Spec, error) {
		if turn.Dir == a.nobodysDir {
			if err := os.MkdirAll(turn.Dir, 0o700); err != nil {
				return process.Spec{}, err
			}
		}
		if a.profile.Spec == nil {
			return a.program.Spec(turn, args)
		}
		spec, err := a.profile.Spec(a.program, turn, args)
		if spec.Confine != nil && filepath.Base(spec.Command) == "npx" {
			spec.Confine.Write = append(spec.Confine.Write, filepath.Join(local.Getenv(spec, "HOME"), ".npm"))
		}
		return spec, err
	}
	return a.warm.Acquire(ctx, turn.Identity, strings.Join(key, "\x00"), describe, func(ctx context.Context, child *process.Child) (*conn, error) {
		return a.connect(ctx, child, byFlag)
	})
}

// rest keeps a session open for its next turn, and closes what is not worth its memory.
func (a *Agent) rest(lease *process.Lease[*conn], s *session, oneOff bool) {
	if oneOff {
		a.closeSession(s)
		if a.profile.ProcessPerSession {
			lease.Retire()
		}
	} else if stale := lease.Conn.setIdle(s); stale != nil {
		a.closeSession(stale)
		if lease.Conn.offers.SessionCapabilities.Close == nil {
			lease.Retire() // the only way to get its memory back
		}
	}
}

func (a *Agent) failure(c *conn, err error) *adapters.Failure {
	if !c.alive() {
		c.child.Stop()
		if c.sacrificed.Load() {
			return &adapters.Failure{
				Class: adapters.Crashed, Cause: errors.New("killed because another session ignored a stop"),
				Sentence: "Its process had to be ended, because another session in it would not stop. This session is kept.",
			}
		}
		return a.program.ExitFailure(local.ExitOf(c.child), "")
	}
	text, class := describeError(err)
	failure := a.program.FailureOf(cmp.Or(class, local.Classify(err.Error())), text)
	failure.Cause = err
	return failure
}
