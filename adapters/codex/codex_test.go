package codex_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/codex"
	"github.com/calciforge/calciforge/internal/config"
)

const (
	header             = "[[agents]]\nid = \"codex\"\nkind = \"codex-cli\"\nmodel = \"gpt-5.5\"\n"
	persistent         = "persistent = true\n"
	workspaceWriteArgs = `args = ["exec", "--color", "never", "--sandbox", "workspace-write", "--skip-git-repo-check", "-"]` + "\n"
)

func inBothModes(t *testing.T, test func(t *testing.T, mode string)) {
	t.Run("one-shot", func(t *testing.T) { test(t, "") })
	t.Run("persistent", func(t *testing.T) { test(t, persistent) })
}

func start(t *testing.T, keys string) *adaptertest.Bench {
	self, err := os.Executable()
	adaptertest.Must(t, err)
	return adaptertest.NewBench(t, fmt.Sprintf("%scommand = %q\nenv.HOME = %q\nenv.%s = %q\nenv.GORACE = \"atexit_sleep_ms=0\"\n%s",
		header, self, t.TempDir(), standInVariable, t.TempDir(), keys), codex.New)
}

func TestConformance(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		adaptertest.Suite{
			Start: func(t *testing.T) *adaptertest.Bench { return start(t, mode) },
			Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "HUGE", Began: (*adaptertest.Recorder).Busy,
		}.Run(t)
	})
}

func TestStopEndsAServerThatIgnoresIt(t *testing.T) {
	t.Parallel()
	b, events := start(t, persistent), &adaptertest.Recorder{}
	stop, wait := b.Go(b.Turn("owner", "", "DEAF"), events)
	adaptertest.Eventually(t, "it has begun", events.Busy)
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) || events.Seen().Tools[0] != "run sleep 99" {
		t.Errorf("got %v after %q", err, events.Seen().Tools)
	}
	adaptertest.Contains(t, b.Say("", "next"), "prior=1")
}

func TestFailuresHaveTheirClass(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string) {
		b := start(t, mode)
		for prompt, want := range map[string]adapters.Failure{
			"LOGGED OUT": {Class: adapters.NotLoggedIn, Sentence: "calciforge login codex"},
			"LIMIT":      {Class: adapters.RateLimited, Sentence: "at 4:00 PM"},
			"BUSY":       {Class: adapters.RateLimited},
			"CRASH":      {Class: adapters.Crashed},
		} {
			if got := b.Fail(b.Turn("owner", "", prompt)); got.Class != want.Class || !strings.Contains(got.Sentence, want.Sentence) {
				t.Errorf("%s gave %v: %s", prompt, got, got.Sentence)
			}
		}
		adaptertest.Contains(t, b.Say("", "FLAKY"), "FLAKY")
	})
}

func TestUsageIsEachTurnsOwn(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string) {
		b := start(t, mode)
		for range 2 {
			if got := b.Answer(b.Turn("owner", "", "hello"), nil).Usage; got != (adapters.Usage{InputTokens: 10, OutputTokens: 5}) {
				t.Errorf("used %+v", got)
			}
			b.Restart()
		}
	})
}

func TestWithoutASandboxItAnswersWithoutTools(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string) {
		b, events := start(t, mode+`env.NO_SANDBOX = "1"`), &adaptertest.Recorder{}
		reply := b.Answer(b.Turn("owner", "", "hello"), events).Text
		if !regexp.MustCompile(`features.shell_tool\W+false`).MatchString(reply) || len(events.Seen().Notices) != 1 {
			t.Errorf("got %s and the notices %q", reply, events.Seen().Notices)
		}
	})
}

func TestApprovalShowsTheChange(t *testing.T) {
	t.Parallel()
	b, events := start(t, persistent+`tools = "ask"`), &adaptertest.Recorder{Decide: adaptertest.Allow}
	adaptertest.Contains(t, b.Answer(b.Turn("owner", "", "EDIT"), events).Text, "decision=accept")
	if got := events.Seen().Approvals; !slices.Equal(got, []adapters.Approval{{Action: "edit main.go", Detail: "add /project/main.go\nhi"}}) {
		t.Errorf("asked %q", got)
	}
	adaptertest.Contains(t, b.Say("", "EDIT"), "decision=decline")
}

func TestSessionsShareAServerAndKeepTheirOwnLevels(t *testing.T) {
	t.Parallel()
	b := start(t, persistent)
	full := b.Answer(b.TurnWith(config.ToolsFull, "owner", "a", "one"), nil).Text
	pid := regexp.MustCompile(`pid=\d+ `).FindString(full)
	adaptertest.Contains(t, full, `"write"`)
	for _, session := range []string{"b", "a"} {
		if reply := b.Say(session, "two"); strings.Contains(reply, `"write"`) || !strings.Contains(reply, pid) {
			t.Errorf("after %s, session %s ran as %s", pid, session, reply)
		}
	}
}

func TestArgs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		keys         string
		unrestricted bool
		want         []string // in the second turn's reply
	}{
		{"", false, []string{"[exec --color never --skip-git-repo-check ", "default_permissions", "--model gpt-5.5 --output-last-message ", " resume ", " -]"}},
		{`tools = "none"`, false, []string{"--sandbox read-only"}},
		{workspaceWriteArgs, true, []string{"--sandbox workspace-write", " resume "}},
		{workspaceWriteArgs + persistent, true, []string{`"sandbox":"workspace-write"`}},
		{`args = ["exec", "-c", 'sandbox_mode="workspace-write"']`, true, nil},
		{`args = ["exec", "-m", "{model}-{session}", "Be brief. {message}"]`, false, []string{"-m gpt-5.5-work ", "-- Be brief. -x {model}]", "default_permissions"}},
		{`args = ["exec", "resume", "{session}", "-"]`, false, nil},
	} {
		b := start(t, c.keys)
		b.Say("work", "first")
		adaptertest.Contains(t, b.Say("work", "-x {model}"), append(c.want, "-x {model} prior=1")...)
		if b.Agent.Traits().Unrestricted != c.unrestricted {
			t.Errorf("%s: unrestricted is not %v", c.keys, c.unrestricted)
		}
	}
}

func TestOnlyAConfiguredReplyFileIsKept(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "reply")
	reply := start(t, fmt.Sprintf(`args = ["exec", "-o", %q]`, path)).Say("", "hello")
	if kept, err := os.ReadFile(path); string(kept) != reply {
		t.Errorf("the file holds %q (%v), and the reply was %q", kept, err, reply)
	}
	ours := regexp.MustCompile(`--output-last-message (\S+)`).FindStringSubmatch(start(t, "").Say("", "hello"))[1]
	if _, err := os.Stat(ours); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s is left: %v", ours, err)
	}
}

func TestConfigProblems(t *testing.T) {
	for keys, want := range map[string]string{
		`args = ["exec", "{message}", "-"]`:     "remove one of them",
		persistent + `args = ["exec", "--oss"]`: "holds --oss",
		`tools = "ask"`:                         "add persistent = true",
		workspaceWriteArgs + `tools = "none"`:   "has no effect",
	} {
		warnings, err := adaptertest.Problems(t, header+keys, codex.New)
		adaptertest.Contains(t, fmt.Sprint(warnings, err), want)
	}
}
