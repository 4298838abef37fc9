//go:build real

package kimi_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/kimi"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

const warm = agent + "model = \"kimi-k2.6\"\npersistent = true\n"

func TestRealOneShot(t *testing.T) {
	adaptertest.Real{Config: agent + "model = \"kimi-k2.6\"\n", Kind: kimi.New, NoImages: true}.Run(t)
}

func TestRealPersistent(t *testing.T) {
	adaptertest.Real{Config: warm, Kind: kimi.New, Warm: true}.Run(t)
}

func TestRealAsGenericACP(t *testing.T) {
	kind := func(runtime *local.Runtime) adapters.Factory { return acp.New(runtime, kimi.ACP) }
	b := adaptertest.NewRealBench(t, "[[agents]]\nid = \"kimi-acp\"\nkind = \"acp\"\ncommand = \"kimi\"\nargs = [\"acp\"]\n", kind)
	adaptertest.Contains(t, b.Say("a", "/status"), "/status] prior=0")
	adaptertest.Contains(t, b.Say("b", "one"), "prior=0")
	b.Restart()
	adaptertest.Contains(t, b.Say("a", "two"), "prior=1")
	if tools := strings.Join(b.LastRequest("two").Tools, " "); !strings.Contains(tools, "Read") || strings.Contains(tools, "Bash") {
		t.Errorf("read-only offers %s", tools)
	}
	b.Answer(b.Turn("guest", "", "three"), nil)
	if tools := b.LastRequest("three").Tools; len(tools) > 0 {
		t.Errorf("a guest is offered %v", tools)
	}
	if failure := b.Fail(b.Turn("guest", "", "FAIL{429,600}")); failure.Class != adapters.RateLimited {
		t.Errorf("got %v", failure)
	}
}

func TestRealOlderFlagsSetThinking(t *testing.T) {
	for flag, want := range map[string]string{"--no-thinking": "disabled", "--thinking": "enabled"} {
		t.Run(flag, func(t *testing.T) {
			b := adaptertest.NewRealBench(t, olderConfig(flag), kimi.New)
			adaptertest.Contains(t, b.Say("a", "one"), "ECHO[one] prior=0")
			adaptertest.Contains(t, b.Say("a", "two"), "ECHO[two] prior=1")
			if got := gjson.Get(b.LastRequest("two").Body, "thinking.type").Str; got != want {
				t.Errorf("thinking is %q", got)
			}
		})
	}
}

func TestRealOneShotFailures(t *testing.T) {
	b := adaptertest.NewRealBench(t, agent, kimi.New)
	for prompt, class := range map[string]adapters.Class{"FAIL{401}": adapters.NotLoggedIn, "FAIL{429,600}": adapters.RateLimited} {
		if failure := b.Fail(b.Turn("owner", "", prompt)); failure.Class != class {
			t.Errorf("%s: got %v", prompt, failure)
		}
	}
}

func TestRealChangeInAGitTreeWaitsForApproval(t *testing.T) {
	b := adaptertest.NewRealBench(t, warm, kimi.New)
	turn, events := b.TurnWith(config.ToolsAsk, "owner", "", ""), &adaptertest.Recorder{}
	adaptertest.Must(t, exec.Command("git", "init", "-q", turn.Dir).Run())
	path := filepath.Join(turn.Dir, "file")
	turn.Prompt = "WRITE{" + path + " text}"
	b.Answer(turn, events)
	if _, err := os.Stat(path); err == nil || len(events.Seen().Approvals) != 1 {
		t.Errorf("written: %v, after %q", err == nil, events.Seen().Approvals)
	}
}
