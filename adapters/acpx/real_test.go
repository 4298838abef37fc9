//go:build real

package acpx_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acpx"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func realBench(t *testing.T, agent string) (*adaptertest.Bench, *fakemodel.Model) {
	t.Helper()
	realtools.Path(t, "acpx")
	realtools.Path(t, agent)
	model := fakemodel.Start(t)
	realtools.NewHome(t, model.URL).Enter(t)
	adaptertest.NoLeaks(t)
	return adaptertest.NewBench(t, fmt.Sprintf("%scommand = %q", header, agent), acpx.New), model
}

func TestRealSessionsAreKeptApartAndSurviveAStop(t *testing.T) {
	b, _ := realBench(t, "claude-agent-acp")
	adaptertest.Contains(t, b.Say("work", "/logout"), "ECHO[[From: owner] /logout] prior=0")
	guest := b.Turn("guest", "work", "mine")
	guest.Dir = b.Turn("owner", "work", "").Dir
	adaptertest.Contains(t, b.Answer(guest, nil).Text, "prior=0")
	names, err := b.Agent.(adapters.SessionLister).ListSessions(t.Context(), guest)
	if !slices.Equal(names, []string{"work"}) {
		t.Errorf("listed %q, %v", names, err)
	}

	events := &adaptertest.Recorder{}
	stop, wait := b.Go(b.Turn("owner", "work", "SLOW{600}"), events)
	adaptertest.Eventually(t, "text streams", events.Busy)
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("a stop gave %v", err)
	}
	b.Restart()
	if reply := b.Say("work", "again"); !strings.Contains(reply, "prior=") || strings.Contains(reply, "prior=0") {
		t.Errorf("the context was lost: %q", reply)
	}

	adaptertest.Must(t, os.RemoveAll(filepath.Join(os.Getenv("HOME"), ".claude", "projects")))
	if result, err := b.Run(t.Context(), b.Turn("owner", "work", "lost"), nil); !errors.Is(err, adapters.ErrSessionLost) {
		t.Errorf("with its history gone, got %q, %v", result.Text, err)
	}
}

func TestRealToolsLevels(t *testing.T) {
	for _, agent := range []string{"claude-agent-acp", "codex-acp"} {
		t.Run(agent, func(t *testing.T) {
			b, model := realBench(t, agent)
			confinable := b.Runtime.CanConfine
			b.Runtime.CanConfine = false // so that the agent's own mode is what refuses
			for _, c := range []struct {
				tools  config.Tools
				oneOff bool
			}{{config.ToolsReadOnly, true}, {config.ToolsReadOnly, false}, {config.ToolsFull, false}} {
				turn := b.TurnWith(c.tools, "owner", fmt.Sprint(c.oneOff), "RUN{touch made}")
				turn.Session.OneOff = c.oneOff
				reply := b.Answer(turn, nil).Text
				if _, err := os.Stat(filepath.Join(turn.Dir, "made")); (err == nil) != (c.tools == config.ToolsFull) {
					t.Errorf("%+v: %v after %q", c, err, reply)
				}
			}

			b.Runtime.CanConfine = confinable
			adaptertest.Contains(t, b.Say("", fmt.Sprintf("RUN{cat %s} READ{%[1]s} @%[1]s", b.Host.Config.Path)), "TOOL_RESULT")
			if confinable && model.Saw("[[agents]]") {
				t.Error("the model saw our config")
			}
			adaptertest.Contains(t, b.Fail(b.Turn("owner", "", "FAIL{400}")).Sentence, "scripted 400")
		})
	}
}
