// Package adaptertest is the conformance suite that every adapter passes, and a stand-in for
// the router with which to test the rest.
package adaptertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
)

// Patience bounds every wait, generously enough for a loaded machine.
const Patience = 2 * time.Minute

// Kind makes a factory, as the New of a local adapter does. See Plain for the others.
type Kind func(*local.Runtime) adapters.Factory

// Plain is the Kind of an adapter that runs no program.
func Plain(factory adapters.Factory) Kind {
	return func(*local.Runtime) adapters.Factory { return factory }
}

// Bench holds one agent, and keeps its sessions as the router would.
type Bench struct {
	Agent   adapters.Agent
	Host    *adapters.Host
	Runtime *local.Runtime

	t        testing.TB
	factory  adapters.Factory
	mu       sync.Mutex
	sessions map[[2]string]*session
}

type session struct {
	adapters.Session
	history []adapters.Exchange
}

// NewBench makes the first agent of a config file's text, and closes it with the test.
func NewBench(t testing.TB, toml string, kind Kind) *Bench {
	t.Helper()
	b := build(t, toml, kind)
	if _, err := b.Host.Config.Problems(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	b.start()
	return b
}

// Problems returns what is wrong with a config file's text, once its first agent is made.
func Problems(t testing.TB, toml string, kind Kind) ([]config.Problem, error) {
	t.Helper()
	return build(t, toml, kind).Host.Config.Problems()
}

func build(t testing.TB, toml string, kind Kind) *Bench {
	t.Helper()
	root := t.TempDir()
	dirs := config.Dirs{Home: filepath.Join(root, "config"), Data: filepath.Join(root, "data")}
	path := filepath.Join(dirs.Home, "config.toml")
	Must(t, os.MkdirAll(dirs.State(), 0o700))
	Must(t, os.WriteFile(path, []byte(toml), 0o600))
	cfg, err := config.Load(path)
	Must(t, err)
	nothingOwed := func(context.Context) ([]artifacts.File, error) { return nil, nil }
	host := &adapters.Host{
		Log: slog.New(slog.DiscardHandler), Config: cfg, Dirs: dirs,
		Artifacts: artifacts.NewStore(filepath.Join(dirs.State(), "artifacts"), nothingOwed),
	}
	b := &Bench{Host: host, Runtime: local.NewRuntime(host), t: t, sessions: map[[2]string]*session{}}
	b.factory = kind(b.Runtime)
	b.Agent = b.factory(cfg.Agents[0], host)
	return b
}

func (b *Bench) start() {
	if starter, ok := b.Agent.(adapters.Starter); ok {
		Must(b.t, starter.Start(context.Background()))
	}
}

// Close closes the agent, which must end its own processes.
func (b *Bench) Close() {
	if b.Agent != nil {
		Must(b.t, b.Agent.Close())
		b.Agent = nil
	}
}

// Restart replaces the agent with a new one, as a restart of the daemon does.
func (b *Bench) Restart() {
	b.Close()
	b.Agent = b.factory(b.Host.Config.Agents[0], b.Host)
	b.start()
}

// Turn makes the next turn of an identity's named session. Its tools are the agent's, else
// read-only for "owner" and none for anyone else.
func (b *Bench) Turn(identity, name, prompt string) adapters.Turn {
	tools := config.ToolsNone
	if identity == "owner" {
		tools = config.ToolsReadOnly
	}
	return b.TurnWith(cmp.Or(b.Host.Config.Agents[0].Tools, tools), identity, name, prompt)
}

// TurnWith is Turn at a given tools level.
func (b *Bench) TurnWith(tools config.Tools, identity, name, prompt string) adapters.Turn {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := [2]string{identity, name}
	if b.sessions[key] == nil {
		b.sessions[key] = &session{Session: adapters.Session{ID: int64(len(b.sessions) + 1), Name: name}}
	}
	history, cfg := slices.Clone(b.sessions[key].history), b.Host.Config.Agents[0]
	turn := adapters.Turn{
		ID: uuid.NewString(), Identity: identity, Channel: "terminal", Session: b.sessions[key].Session,
		Prompt: prompt, Model: cfg.Model, Tools: tools, Workspace: filepath.Join(b.Host.Dirs.Workspaces(), identity),
		History: func(_ context.Context, limit int) ([]adapters.Exchange, error) {
			return history[max(0, len(history)-limit):], nil
		},
	}
	turn.Dir = cmp.Or(string(cfg.Dir), turn.Workspace)
	if tools != config.ToolsNone {
		turn.OutDir = filepath.Join(turn.Workspace, "out")
		if !b.Agent.Traits().SharedOutDir {
			turn.OutDir += fmt.Sprint("-", turn.Session.ID)
		}
	}
	if err := os.MkdirAll(cmp.Or(turn.OutDir, turn.Workspace), 0o700); err != nil {
		b.t.Error(err)
	}
	return turn
}

// Attach stores a file in the turn's workspace, and adds it to the turn.
func (b *Bench) Attach(turn *adapters.Turn, name, mediaType string, content []byte) {
	path := filepath.Join(turn.Workspace, name)
	Must(b.t, os.WriteFile(path, content, 0o600))
	turn.Files = append(turn.Files, artifacts.File{Path: path, Name: name, MIME: mediaType, Size: int64(len(content))})
}

// Run runs a turn, and keeps its native id and its answer for the session's next. events may be nil.
func (b *Bench) Run(ctx context.Context, turn adapters.Turn, events *Recorder) (adapters.Result, error) {
	if events == nil {
		events = &Recorder{}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, errors.New("the turn never ended"))
	defer cancel()
	result, err := b.Agent.Run(ctx, turn, events)
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.sessions[[2]string{turn.Identity, turn.Session.Name}]; s != nil {
		s.NativeID = cmp.Or(events.Seen().NativeID, s.NativeID)
		if err == nil {
			s.history = append(s.history, adapters.Exchange{Prompt: turn.Prompt, Reply: result.Text})
		}
	}
	return result, err
}

// Go runs a turn in the background. stop ends its context with a cause; wait gives its outcome.
func (b *Bench) Go(turn adapters.Turn, events *Recorder) (stop context.CancelCauseFunc, wait func() (adapters.Result, error)) {
	ctx, stop := context.WithCancelCause(b.t.Context())
	wait = sync.OnceValues(func() (adapters.Result, error) { return b.Run(ctx, turn, events) })
	go func() { _, _ = wait() }()
	b.t.Cleanup(func() { _, _ = wait() })
	return stop, wait
}

// Answer runs a turn that must succeed.
func (b *Bench) Answer(turn adapters.Turn, events *Recorder) adapters.Result {
	b.t.Helper()
	result, err := b.Run(b.t.Context(), turn, events)
	if err != nil {
		b.t.Fatalf("%.80q failed: %v", turn.Prompt, err)
	}
	return result
}

// Say returns the reply to the owner's prompt in a named session.
func (b *Bench) Say(name, prompt string) string {
	b.t.Helper()
	return b.Answer(b.Turn("owner", name, prompt), nil).Text
}

// Fail runs a turn that must end in a Failure.
func (b *Bench) Fail(turn adapters.Turn) *adapters.Failure {
	b.t.Helper()
	result, err := b.Run(b.t.Context(), turn, nil)
	failure, ok := errors.AsType[*adapters.Failure](err)
	if !ok || failure.Sentence == "" {
		b.t.Fatalf("%.80q gave %.200q and %v, not a failure with a sentence", turn.Prompt, result.Text, err)
	}
	return failure
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !within(Patience, done) {
		t.Fatal("still waiting until " + what)
	}
}

func within(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
