package router_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/echo"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/router/commands"
)

func TestEveryMessageIsAnsweredAndNoCommandReachesAnAgent(t *testing.T) {
	say := start(t, demo(), "").say
	var names []string
	for _, command := range commands.Table() {
		names = append(names, "!"+command.Name, " !"+strings.ToUpper(command.Name), "!"+command.Name+"xyz")
	}
	word := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"one", "TWO", "one,two", "drop", "clear", "all", "1", "#2", "..", "/", "reset", "\xff", "\x00"}))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(names).Draw(t, "name")
		replies := say(t, name+" "+strings.Join(rapid.SliceOfN(word, 0, 3).Draw(t, "words"), " "))
		asksAnAgent := map[string]bool{"!ask": true, "!btw": true}[strings.ToLower(strings.TrimSpace(name))]
		for _, reply := range replies {
			if strings.Contains(reply.Text, echo.Label) && !asksAnAgent {
				t.Fatalf("an agent answered: %q", reply.Text)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, seed := range []string{"hello", "!ask one,two hi", "!queue drop #1", "!deny 2abcde no", "!cd /", "1", "!\xff"} {
		f.Add(seed)
	}
	say := start(f, demo(), "").say
	f.Fuzz(func(t *testing.T, text string) {
		if replies := say(t, text); replies[len(replies)-1].Text == "" {
			t.Errorf("%q got an empty reply", text)
		}
	})
}

// asker takes longer to be approved than its turn may run.
type asker struct{ adapters.Agent }

func (asker) Run(ctx context.Context, _ adapters.Turn, events adapters.Events) (adapters.Result, error) {
	decision := events.Approve(ctx, adapters.Approval{Action: "run a command", Detail: "make"})
	return adapters.Result{Text: fmt.Sprintf("%+v", decision)}, context.Cause(ctx)
}

func TestTheTimeThatAPersonTakesIsNotTheAgents(t *testing.T) {
	say := start(t, asker{demo()}, "tools = 'ask'\ntimeout_ms = 1000").say
	say(t, "go")
	time.Sleep(1200 * time.Millisecond)
	if reply := say(t, "!why")[0].Text; !strings.Contains(reply, "for your approval") {
		t.Errorf("the turn did not wait: %s", reply)
	}
}

func TestFilesSentWithACommandAreNotDroppedInSilence(t *testing.T) {
	w := start(t, demo(), "")
	photo := channels.RemoteFile{Ref: "1", Name: "photo.jpg"}
	holds(t, w.await(t, w.post(t, "!new trip", photo)), "takes no files", "a new session")
	if replies := shown(w.await(t, w.post(t, "!btw two look", photo))); strings.Contains(replies, "takes no files") {
		t.Errorf("!btw does take files, and said:\n%s", replies)
	}
}

func TestADroppedMessageNoLongerCountsAsWaiting(t *testing.T) {
	w := start(t, asker{demo()}, "tools = 'ask'\n[limits]\nmax_concurrent_turns = 1")
	w.say(t, "running")
	w.post(t, "behind it")
	w.post(t, "!ask two first in its lane")
	kept := w.post(t, "!ask two kept")
	w.say(t, "!queue drop 2")
	w.say(t, "!queue drop 3")
	holds(t, w.say(t, "!status"), "Everyone's: 1 running, 1 waiting")
	w.post(t, "!deny")
	holds(t, w.await(t, kept), echo.Label+"kept")
}
