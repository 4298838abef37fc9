//go:build real

package adaptertest

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// Real is what every real coding agent must do against the scripted model.
type Real struct {
	Config string // a config file whose first agent is the one to test
	Kind   Kind

	// Warm means that the process outlives a turn, streams, and asks for approvals.
	Warm bool
	// NoImages means that images reach it only as files.
	NoImages bool
	// ReadsNothing means that it has no file tools at "read-only".
	ReadsNothing bool
	// Escalates means that at "ask" a command runs only if the model asks to leave the sandbox.
	Escalates bool
	// OverSSH gives the agent a host, behind a real sshd. The test binary must act as the worker.
	OverSSH bool
}

// RealBench is a Bench whose agent runs in a scratch home, against Model.
type RealBench struct {
	*Bench
	Model *fakemodel.Model
	Home  realtools.Home

	workspaces string // where they are, if on a host
}

// NewRealBench replaces the test's environment, so the test cannot be parallel.
func NewRealBench(t testing.TB, toml string, kind Kind) RealBench {
	t.Helper()
	model := fakemodel.Start(t)
	home := realtools.NewHome(t, model.URL)
	home.Enter(t)
	return RealBench{Bench: NewBench(t, toml, kind), Model: model, Home: home}
}

func (r Real) start(t *testing.T) RealBench {
	if r.OverSSH {
		return r.startOverSSH(t)
	}
	return NewRealBench(t, r.Config, r.Kind)
}

// Run runs the checks one after another.
func (r Real) Run(t *testing.T) {
	for _, check := range []struct {
		name    string
		applies bool
		run     func(*testing.T)
	}{
		{"sessions stay apart and are remembered", true, func(t *testing.T) { Suite{}.resume(t, r.start(t).Bench) }},
		{"default levels neither write nor leak", true, r.confined},
		{"a killed parent leaves no descendant", true, r.orphaned},
		{"stop ends a command and keeps context", true, r.stopped},
		{"an image reaches the model", !r.NoImages, r.seesImage},
		{"text streams", r.Warm, r.streams},
		{"a write waits for approval", r.Warm, r.asks},
		{"a killed agent is survived", r.Warm, r.killed},
	} {
		if check.applies {
			t.Run(check.name, func(t *testing.T) {
				NoLeaks(t)
				check.run(t)
			})
		}
	}
}

func (r Real) stopped(t *testing.T) {
	b := r.start(t)
	say := func(prompt string) string {
		return b.Answer(b.TurnWith(config.ToolsFull, "owner", "", prompt), nil).Text
	}
	say("the word is tangerine")
	events := &Recorder{Decide: Allow}
	stop, wait := b.Go(b.TurnWith(config.ToolsFull, "owner", "", longCommand), events)
	command := awaitLongCommand(t)
	if r.Warm {
		Eventually(t, "the command is shown", func() bool { return len(events.Seen().Tools) > 0 })
	}
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("got %v", err)
	}
	Eventually(t, "the command has ended", func() bool { return !isAlive(command) })
	Contains(t, say("after"), "after]")
	if !strings.Contains(b.LastRequest("after").Body, "tangerine") {
		t.Error("the context was lost")
	}
}

// LastRequest is the latest request to the model whose prompt ends with text, and which is not
// an agent's side call for a title.
func (b RealBench) LastRequest(text string) (last fakemodel.Request) {
	for _, request := range b.Model.Requests() {
		if strings.HasSuffix(strings.TrimSpace(request.Prompt), text) && len(request.Body) >= len(last.Body) {
			last = request
		}
	}
	return last
}

func (r Real) seesImage(t *testing.T) {
	b := r.start(t)
	var picture bytes.Buffer
	Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 32, 32))))
	b.Say("", "before")
	turn := b.Turn("owner", "", "look")
	b.Attach(&turn, "photo.png", "image/png", picture.Bytes())
	Contains(t, b.Answer(turn, nil).Text, "images=1")
}

func (r Real) streams(t *testing.T) {
	b := r.start(t)
	events := &Recorder{}
	stop, wait := b.Go(b.Turn("owner", "", "SLOW{600}"), events)
	Eventually(t, "text comes while the model is still talking", func() bool {
		return strings.Contains(strings.Join(events.Seen().Deltas, ""), "tick tick")
	})
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("got %v", err)
	}
}

func (r Real) asks(t *testing.T) {
	b := r.start(t)
	workspace, run := b.there(b.Turn("owner", "", "").Workspace), "RUN"
	if r.Escalates {
		run = "ESC"
	}
	for _, c := range []struct {
		name, shown string
		allowed     bool
	}{
		{"refused-command", "echo apricot >", false}, {"allowed-command", "echo apricot >", true},
		{"refused-change", "apricot", false}, {"allowed-change", "apricot", true},
	} {
		path := filepath.Join(workspace, c.name)
		prompt := "WRITE{" + path + " apricot}"
		if strings.HasSuffix(c.name, "command") {
			prompt = run + "{echo apricot > " + path + "}"
		}
		events := &Recorder{Decide: func(context.Context, adapters.Approval) adapters.Decision {
			if exists(path) {
				t.Errorf("%s was written before the decision", c.name)
			}
			return adapters.Decision{Allowed: c.allowed}
		}}
		b.Answer(b.TurnWith(config.ToolsAsk, "owner", "", prompt), events)
		approvals := events.Seen().Approvals
		if len(approvals) != 1 || exists(path) != c.allowed {
			t.Fatalf("%s: asked %q, and written: %v", c.name, approvals, exists(path))
		}
		Contains(t, approvals[0].Action+"\n"+approvals[0].Detail, c.shown, c.name)
	}

	events := &Recorder{Decide: func(ctx context.Context, _ adapters.Approval) adapters.Decision {
		<-ctx.Done()
		return adapters.Decision{}
	}}
	stop, wait := b.Go(b.TurnWith(config.ToolsAsk, "owner", "", run+"{touch undecided}"), events)
	Eventually(t, "it asks", func() bool { return len(events.Seen().Approvals) > 0 })
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("a stop during a request gave %v", err)
	}
	Suite{}.goesOn(t, b.Bench)
	if exists(filepath.Join(workspace, "undecided")) {
		t.Error("a command ran that nobody approved")
	}
}

func (r Real) killed(t *testing.T) {
	b := r.start(t)
	b.Say("", "before")
	events := &Recorder{}
	_, wait := b.Go(b.Turn("owner", "", "SLOW{600}"), events)
	Eventually(t, "the turn has begun", events.Busy)
	for _, pid := range process.Descendants() {
		if !isPlumbing(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	_, err := wait()
	if failure, ok := errors.AsType[*adapters.Failure](err); !ok || failure.Class != adapters.Crashed {
		t.Errorf("got %v, want a crash", err)
	}
	Suite{}.goesOn(t, b.Bench)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
