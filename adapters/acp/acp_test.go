package acp_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	. "github.com/calciforge/calciforge/adapters/adaptertest" //nolint:revive // the tests' vocabulary
	"github.com/calciforge/calciforge/adapters/claude"
	"github.com/calciforge/calciforge/adapters/codex"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

func kind(runtime *local.Runtime) adapters.Factory { return acp.New(runtime, claude.ACP, codex.ACP) }

func start(t testing.TB, more string, options ...string) *Bench {
	return NewBench(t, "[[agents]]\nid = \"agent\"\n"+scripted.Config(t.TempDir(), options...)+more, kind)
}

// number reads the value of "name=123" in a reply.
func number(t *testing.T, reply, name string) (n int) {
	t.Helper()
	_, rest, _ := strings.Cut(reply, name+"=")
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Fatalf("no %s in %q", name, reply)
	}
	return n
}

func TestConformance(t *testing.T) {
	Suite{
		Start: func(t *testing.T) *Bench { return start(t, "") },
		Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "BURST{3000}",
	}.Run(t)
}

func TestManySessionsStayUnderTheProcessCap(t *testing.T) {
	NoLeaks(t)
	b := start(t, "[limits]\nmax_agent_processes = 2\n")
	for round := range 2 {
		for i := range 1000 {
			turn := b.TurnWith(config.ToolsReadOnly, fmt.Sprint("person", i/200), fmt.Sprint(i), "hi")
			Contains(t, b.Answer(turn, nil).Text, fmt.Sprint("prior=", round))
			if i%100 == 0 && len(process.Descendants()) > 4 { // each has a keeper
				t.Fatalf("running: %v", process.Descendants())
			}
		}
	}
}

func TestReplayIsDiscarded(t *testing.T) {
	t.Parallel()
	b := start(t, "", scripted.LoadOnly)
	b.Say("", "one")
	id := b.Turn("owner", "", "").Session.NativeID
	b.Restart()
	events := &Recorder{}
	reply := b.Answer(b.Turn("owner", "", "two"), events).Text
	if reply != "ECHO[two] prior=1" || strings.Join(events.Seen().Deltas, "") != reply || b.Turn("owner", "", "").Session.NativeID != id {
		t.Errorf("got %.200q after %d deltas", reply, len(events.Seen().Deltas))
	}
}

func TestAgentThatCannotResumeSaysSo(t *testing.T) {
	t.Parallel()
	b := start(t, "", scripted.Forgetful)
	b.Say("", "one")
	Contains(t, b.Say("", "two"), "prior=1")
	b.Restart()
	if _, err := b.Run(t.Context(), b.Turn("owner", "", "three"), nil); !errors.Is(err, adapters.ErrSessionLost) {
		t.Errorf("got %v", err)
	}
}

func TestIgnoredStopEndsTheTreeAndTellsOtherSessions(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	child := number(t, b.Say("deaf", "SPAWN"), "child")
	deaf, other := &Recorder{}, &Recorder{}
	stop, wait := b.Go(b.Turn("owner", "deaf", "DEAF"), deaf)
	_, waitForOther := b.Go(b.Turn("owner", "other", "HANG"), other)
	Eventually(t, "both work", func() bool { return deaf.Busy() && other.Busy() })
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) || syscall.Kill(child, 0) == nil {
		t.Errorf("got %v, or the child lives", err)
	}
	_, err := waitForOther()
	if failure, ok := errors.AsType[*adapters.Failure](err); !ok || !strings.Contains(failure.Sentence, "another session") {
		t.Errorf("the other session got %v", err)
	}
	Contains(t, b.Say("deaf", "next"), "prior=2")
	Contains(t, b.Say("other", "next"), "prior=1")
}

func TestProcessKilledWhileIdleIsReplaced(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	pid := number(t, b.Say("", "INFO"), "pid")
	Must(t, syscall.Kill(pid, syscall.SIGKILL))
	Eventually(t, "it is dead", func() bool { return syscall.Kill(pid, 0) != nil })
	Contains(t, b.Say("", "again"), "prior=1")
}

func TestProcessesAreSharedOnlyWhereNothingIsPrivate(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	pid := func(tools config.Tools, identity, session string) int {
		turn := b.TurnWith(tools, identity, session, "INFO ENV{CALCIFORGE_ARTIFACT_DIR}")
		reply := b.Answer(turn, nil).Text
		Contains(t, reply, "cwd="+turn.Dir+" ", "DIR="+turn.OutDir+" ")
		return number(t, reply, "pid")
	}
	if pid(config.ToolsNone, "guest", "") != pid(config.ToolsNone, "visitor", "") || pid(config.ToolsFull, "owner", "a") != pid(config.ToolsFull, "owner", "b") {
		t.Error("a process was not shared")
	}
	if pid(config.ToolsFull, "owner", "a") == pid(config.ToolsFull, "guest", "") {
		t.Error("two identities with tools shared a process")
	}
	Contains(t, b.Answer(b.Turn("guest", "", "back on the first process"), nil).Text, "prior=2")
}

func TestApprovals(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	for _, c := range []struct {
		tools                        config.Tools
		allow                        bool
		prompt, action, detail, want string
	}{
		{config.ToolsAsk, true, "ASK{rm -rf build}", "run a command", "rm -rf build", "chose=once"},
		{config.ToolsAsk, false, "EDIT{main.go}", "edit main.go", "--- main.go\n+++ main.go\n@@ -1,2 +1,2 @@\n same\n-old\n+new", "chose=no"},
		{config.ToolsReadOnly, true, "ASK{ls}", "run a command", "ls", "chose=no"},
	} {
		events := &Recorder{Decide: func(context.Context, adapters.Approval) adapters.Decision { return adapters.Decision{Allowed: c.allow} }}
		Contains(t, b.Answer(b.TurnWith(c.tools, "owner", "", c.prompt), events).Text, c.want)
		if asked := events.Seen().Approvals; len(asked) != 1 || asked[0] != (adapters.Approval{Action: c.action, Detail: c.detail}) {
			t.Errorf("%s asked %q", c.prompt, asked)
		}
	}
}

func TestApprovalEndsWithItsTurn(t *testing.T) {
	t.Parallel()
	b := start(t, `tools = "ask"`)
	for _, crash := range []bool{false, true} {
		pid, events := number(t, b.Say("", "INFO"), "pid"), &Recorder{}
		events.Decide = func(ctx context.Context, _ adapters.Approval) adapters.Decision {
			<-ctx.Done()
			return adapters.Decision{}
		}
		stop, wait := b.Go(b.Turn("owner", "", "ASK{ls}"), events)
		Eventually(t, "it asks", func() bool { return len(events.Seen().Approvals) > 0 })
		if crash {
			Must(t, syscall.Kill(pid, syscall.SIGKILL))
		} else {
			stop(adapters.ErrStopped)
		}
		_, err := wait()
		if _, failed := errors.AsType[*adapters.Failure](err); failed != crash || errors.Is(err, adapters.ErrStopped) == crash {
			t.Errorf("crash %v: got %v", crash, err)
		}
	}
}

func TestFilesBothWays(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	turn := b.Turn("owner", "", "look")
	b.Attach(&turn, "photo.png", "image/png", []byte("picture"))
	b.Attach(&turn, "notes.txt", "text/plain", []byte("words"))
	Contains(t, b.Answer(turn, nil).Text, "images=1", turn.Files[1].Path)

	link := filepath.Join(turn.Workspace, "link")
	Must(t, os.Symlink(b.Host.Config.Path, link))
	result := b.Answer(b.Turn("owner", "", fmt.Sprintf("IMAGE EMBED{a.md} LINK{%s} LINK{%s} LINK{%s} OUT{made} LINK{%s/made}",
		turn.Files[1].Path, b.Host.Config.Path, link, turn.OutDir)), nil)
	var sent []string
	for _, file := range result.Files {
		content, err := os.ReadFile(file.Path)
		Must(t, err)
		sent = append(sent, fmt.Sprintf("%s %.4q", file.Name, content))
	}
	if got := strings.Join(sent, ", "); got != `attachment-1.png "\x89PNG", a.md "embe", notes.txt "word"` || len(result.Notes) != 2 {
		t.Errorf("sent %s, with the notes %q", got, result.Notes)
	}
}

func TestFailuresHaveAClass(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	for prompt, want := range map[string]adapters.Failure{
		"FAIL{login}":                 {Class: adapters.NotLoggedIn, Sentence: "not logged in"},
		"FAIL{limit}":                 {Class: adapters.RateLimited, Sentence: "at 3:05 PM"},
		"FAIL{down}":                  {Class: adapters.Unavailable, Sentence: "cannot be reached"},
		"FAIL{cannot open /srv/data}": {Class: adapters.Refused, Sentence: "cannot open [path]"},
		"SAY{Model request failed; retrying (attempt 2) · in 600s · rate_limit · 429}": {Class: adapters.RateLimited, Sentence: "in 10m0s"},
		"CRASH": {Class: adapters.Crashed, Sentence: "code 3"},
		"SAY{exceeded retry limit, last status: 429 Too Many Requests}": {Class: adapters.RateLimited, Sentence: "limit"},
	} {
		if got := b.Fail(b.Turn("owner", "", prompt)); got.Class != want.Class || !strings.Contains(got.Sentence, want.Sentence) {
			t.Errorf("%s: %s: %s", prompt, got.Class, got.Sentence)
		}
	}
	Contains(t, b.Say("", "SAY{A 429 means that you hit a rate limit.}"), "A 429 means")

	missing := NewBench(t, "[[agents]]\nid = \"a\"\nkind = \"acp\"\ncommand = \"no-such-agent\"", kind)
	if got := missing.Fail(missing.Turn("owner", "", "hi")); got.Class != adapters.NotInstalled {
		t.Errorf("got %v", got)
	}
}

func TestReplyDetails(t *testing.T) {
	t.Parallel()
	b, events := start(t, ""), &Recorder{}
	result := b.Answer(b.Turn("owner", "", "SLOW{3,0} CUT"), events)
	if len(result.Notes) != 1 || len(events.Seen().Deltas) != 4 || result.Usage != (adapters.Usage{InputTokens: 10, OutputTokens: 5}) {
		t.Errorf("got %+v after %q", result, events.Seen().Deltas)
	}
	for _, prompt := range []string{"/logout", " \n/logout", "\ufeff/logout"} {
		Contains(t, b.Say("", prompt), "ECHO[Message: "+prompt)
	}
}

func TestModelIsChosenInTheSessionOrByFlag(t *testing.T) {
	t.Parallel()
	Contains(t, start(t, `model = "large"`, scripted.FixedModel).Say("", "INFO"), "model=large")
	b := start(t, "")
	turn := b.Turn("owner", "", "INFO")
	turn.Model = "large"
	Contains(t, b.Answer(turn, nil).Text, "model=large")
	Contains(t, b.Say("", "INFO"), "model=small", "prior=1")
}

func TestKnownProgramGetsItsModeAgainAfterAResume(t *testing.T) {
	t.Parallel()
	b := start(t, fmt.Sprintf("profile = \"codex\"\ntools = \"full\"\nenv = { HOME = %q }", t.TempDir()))
	for range 2 {
		Contains(t, b.Say("", "INFO"), "mode=workspace-write")
		b.Restart()
	}
}

func TestOnlyKnownProgramsCountAsRestricted(t *testing.T) {
	t.Parallel()
	for keys, unrestricted := range map[string]bool{
		`command = "/opt/bin/codex-acp"`: false,
		"command = \"npx\"\nargs = [\"-y\", \"@agentclientprotocol/claude-agent-acp@latest\"]": false,
		"command = \"opencode\"\nargs = [\"acp\", \"codex-acp\"]":                              true,
	} {
		if got := NewBench(t, "[[agents]]\nid = \"a\"\nkind = \"acp\"\n"+keys, kind).Agent.Traits().Unrestricted; got != unrestricted {
			t.Errorf("%s: unrestricted is %v", keys, got)
		}
	}
	if _, err := Problems(t, "[[agents]]\nid = \"a\"\nkind = \"acp\"\ncommand = \"kimi acp\"", kind); err == nil || !strings.Contains(err.Error(), "args") {
		t.Errorf("a command with arguments gave %v", err)
	}
}

func TestSessionsRunAtOnceOnOneProcess(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	var all sync.WaitGroup
	for i := range 200 { // more than a process keeps open
		all.Go(func() {
			for round := range 3 {
				result, err := b.Run(t.Context(), b.Turn("guest", fmt.Sprint(i), fmt.Sprint(i)), nil)
				if want := fmt.Sprintf("ECHO[%d] prior=%d", i, round); err != nil || result.Text != want {
					t.Errorf("got %q and %v, want %q", result.Text, err, want)
				}
			}
		})
	}
	all.Wait()
}

// BenchmarkWarmTurn reports this process's CPU time for a turn, which is the adapter's own cost.
func BenchmarkWarmTurn(b *testing.B) {
	bench := start(b, "")
	bench.Say("", "warm up")
	turn := bench.Turn("owner", "", "hello")
	cpu := func() int64 {
		var usage syscall.Rusage
		Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := cpu()
	for b.Loop() {
		_, err := bench.Agent.Run(b.Context(), turn, &Recorder{})
		Must(b, err)
	}
	b.ReportMetric(float64(cpu()-before)/float64(b.N), "cpu-ns/op")
}
