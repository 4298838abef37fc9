package claude_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/claude"
	"github.com/calciforge/calciforge/internal/config"
)

const persistent = "persistent = true\n"

func inBothModes(t *testing.T, test func(t *testing.T, mode string)) {
	t.Run("one-shot", func(t *testing.T) { test(t, "") })
	t.Run("persistent", func(t *testing.T) { test(t, persistent) })
}

func start(t *testing.T, keys string) *adaptertest.Bench {
	self, err := os.Executable()
	adaptertest.Must(t, err)
	return adaptertest.NewBench(t, fmt.Sprintf(`[[agents]]
id = "claude"
kind = "claude-cli"
model = "sonnet"
command = %q
env = { %s = %q, GORACE = "atexit_sleep_ms=0" }
%s`, self, standInVariable, t.TempDir(), keys), claude.New)
}

func TestConformance(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		adaptertest.Suite{
			Start: func(t *testing.T) *adaptertest.Bench { return start(t, mode) },
			Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "HUGE", Began: (*adaptertest.Recorder).Busy,
		}.Run(t)
	})
}

func TestStopEndsAProgramThatIgnoresIt(t *testing.T) {
	t.Parallel()
	b, events := start(t, persistent), &adaptertest.Recorder{}
	stop, wait := b.Go(b.Turn("owner", "", "DEAF"), events)
	adaptertest.Eventually(t, "it has begun", events.Busy)
	stop(adapters.ErrStopped)
	if _, err := wait(); !errors.Is(err, adapters.ErrStopped) {
		t.Errorf("got %v", err)
	}
	adaptertest.Contains(t, b.Say("", "next"), "prior=1")
}

func TestFailuresHaveTheirClass(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string) {
		b := start(t, mode)
		for prompt, want := range map[string]adapters.Failure{
			"LOGGED OUT": {Class: adapters.NotLoggedIn, Sentence: "calciforge login claude"},
			"LIMIT":      {Class: adapters.RateLimited, Sentence: time.Unix(1798905826, 0).Format("15:04")},
			"BUSY":       {Class: adapters.RateLimited, Sentence: "in 31s"},
			"CRASH":      {Class: adapters.Crashed, Sentence: "code 3"},
		} {
			if got := b.Fail(b.Turn("owner", "", prompt)); got.Class != want.Class || !strings.Contains(got.Sentence, want.Sentence) {
				t.Errorf("%s gave %v: %s", prompt, got, got.Sentence)
			}
		}
		adaptertest.Contains(t, b.Say("", "FLAKY"), "FLAKY")
	})
}

func TestApprovalShowsTheChangeAndAllowsJustThat(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string) {
		b, events := start(t, mode+`tools = "ask"`), &adaptertest.Recorder{Decide: adaptertest.Allow}
		result := b.Answer(b.Turn("owner", "", "EDIT"), events)
		if want := `{"behavior":"allow","updatedInput":{"file_path":"/project/main.go","old_string":"a\nb","new_string":"c"}}`; result.Text != want {
			t.Errorf("the program got %s", result.Text)
		}
		seen := events.Seen()
		if !slices.Equal(seen.Approvals, []adapters.Approval{{Action: "edit main.go", Detail: "/project/main.go\n-a\n-b\n+c"}}) ||
			!slices.Equal(seen.Tools, []string{"edit main.go"}) || result.Usage != (adapters.Usage{InputTokens: 12, OutputTokens: 5, CostUSD: 0.25}) {
			t.Errorf("saw %+v, and used %+v", seen, result.Usage)
		}
		adaptertest.Contains(t, b.Say("", "EDIT"), `"behavior":"deny"`)
	})
}

func TestWarmProcessLastsUntilItsSettingsChange(t *testing.T) {
	t.Parallel()
	b, pid := start(t, persistent), regexp.MustCompile(`pid=\d+`)
	first, second := b.Say("", "/clear"), b.Say("", "two")
	third := b.Answer(b.TurnWith(config.ToolsNone, "owner", "", "three"), nil).Text
	adaptertest.Contains(t, first, "/clear", `"--restricted"`, `"--tools" "Read,Grep,Glob"`)
	adaptertest.Contains(t, third, "prior=2", `"--tools" ""`)
	if pid.FindString(first) != pid.FindString(second) || pid.FindString(second) == pid.FindString(third) {
		t.Errorf("the processes were %q", pid.FindAllString(first+second+third, -1))
	}
}

func TestLevelAppliesBesideArgsUnlessTheyDecide(t *testing.T) {
	t.Parallel()
	for args, unrestricted := range map[string]bool{
		`["-p", "--output-format", "text", "--input-format=text", "--effort", "low", "--model", "opus"]`: false,
		`["--permission-mode", "acceptEdits", "--model", "opus"]`:                                        true,
	} {
		b := start(t, "args = "+args)
		reply := b.Say("", "hello")
		if b.Agent.Traits().Unrestricted != unrestricted || strings.Contains(reply, "--restricted") == unrestricted || strings.Contains(reply, "sonnet") {
			t.Errorf("%s ran as %s", args, reply)
		}
	}
}
