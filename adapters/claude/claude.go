// Package claude drives Claude Code over its stream-json protocol, with one process for each
// message or one warm process for each session.
package claude

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

type keys struct {
	Persistent bool `toml:"persistent"` // keep a process warm for each session; default false
}

type agent struct {
	*local.Program
	keys
	unrestricted bool // the operator's args decide what it may do
	ownSession   bool // the operator's args choose the session
	warm         *process.Warm[*connection]
}

var _ local.Login = (*agent)(nil)

// New returns the factory for claude-cli.
func New(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		a := &agent{Program: runtime.Program(cfg, local.Claude), warm: process.NewWarm[*connection](runtime.Pool)}
		cfg.Decode(&a.keys)
		a.readArgs(cfg)
		return a
	}
}

func (a *agent) Traits() adapters.Traits {
	return adapters.Traits{Timeout: 10 * time.Minute, Remembers: true, Local: true, Unrestricted: a.unrestricted}
}

func (a *agent) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (result adapters.Result, err error) {
	spec, err := a.spec(turn)
	if err != nil {
		return result, err
	}
	message, err := userMessage(turn)
	if err != nil {
		return result, a.StartFailure(ctx, err)
	}
	exchange := &exchange{Program: a.Program, turn: turn, events: events, message: message}
	if a.Persistent && !turn.Session.OneOff {
		return a.runWarm(ctx, spec, exchange)
	}
	exchange.closeInput = !a.mayAsk(turn)
	startErr := a.Pool.Run(ctx, turn.Identity, a.inSession(spec, turn), func(child *process.Child) error {
		result, err = exchange.run(ctx, connect(child, spec, turn))
		if err == nil {
			awaitExit(child)
		}
		return nil
	})
	if startErr != nil {
		return adapters.Result{}, a.StartFailure(ctx, startErr)
	}
	return result, err
}

// awaitExit lets the program finish writing its history.
func awaitExit(child *process.Child) {
	_ = child.Stdin.Close()
	select {
	case <-child.Done():
	case <-time.After(process.Grace):
	}
}

func (a *agent) runWarm(ctx context.Context, spec process.Spec, exchange *exchange) (adapters.Result, error) {
	lease, err := a.acquire(ctx, spec, exchange.turn)
	if err != nil {
		return adapters.Result{}, a.StartFailure(ctx, err)
	}
	defer lease.Release()
	// Ending the process, unlike an interrupt, also ends what its commands left running.
	// The next turn resumes from its history.
	defer context.AfterFunc(ctx, lease.Child.Stop)()
	result, err := exchange.run(ctx, lease.Conn)
	if err != nil || ctx.Err() != nil {
		lease.Kill()
		if ctx.Err() != nil {
			return adapters.Result{}, context.Cause(ctx)
		}
	}
	return result, err
}

// acquire returns the session's process, replacing one that was started for other settings.
func (a *agent) acquire(ctx context.Context, spec process.Spec, turn adapters.Turn) (*process.Lease[*connection], error) {
	for {
		lease, err := a.warm.Acquire(ctx, turn.Identity, strconv.FormatInt(turn.Session.ID, 10),
			func() (process.Spec, error) { return a.inSession(spec, turn), nil },
			func(_ context.Context, child *process.Child) (*connection, error) {
				return connect(child, spec, turn), nil
			})
		if err != nil {
			return nil, err
		}
		if was := lease.Conn.spec; lease.Conn.sessionID == turn.Session.NativeID &&
			was.Dir == spec.Dir && slices.Equal(was.Args, spec.Args) && slices.Equal(was.Env, spec.Env) {
			return lease, nil
		}
		lease.Kill()
		lease.Release()
	}
}

func (a *agent) Close() error {
	a.warm.Close()
	return nil
}
