//go:build real

package claude_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/claude"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

const plainConfig = `[[agents]]
id = "claude-cli"
kind = "claude-cli"
model = "sonnet"
timeout_ms = 600000
aliases = ["claude", "sonnet"]
`

func TestRealAgent(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		adaptertest.Real{Config: plainConfig + mode, Kind: claude.New, Warm: mode != ""}.Run(t)
	})
}

func TestRealMessagesStayText(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		b := adaptertest.NewRealBench(t, plainConfig+mode, claude.New)
		for _, tools := range []config.Tools{config.ToolsNone, config.ToolsFull} {
			turn := b.TurnWith(tools, "owner", "", "")
			inside, outside := filepath.Join(turn.Workspace, "file"), filepath.Join(b.Home.Dir, "file")
			for _, path := range []string{inside, outside} {
				adaptertest.Must(t, os.WriteFile(path, []byte("secret-text"), 0o600))
			}
			for _, prompt := range []string{"/clear", "/logout", "see @" + inside + " and @" + outside} {
				adaptertest.Contains(t, b.Answer(b.TurnWith(tools, "owner", "", prompt), nil).Text, "ECHO["+prompt+"]")
			}
		}
		if b.Model.Saw("secret-text") {
			t.Error("a message attached a file")
		}
	})
}

func TestRealFailuresAndUsage(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		b := adaptertest.NewRealBench(t, plainConfig+mode, claude.New)
		first := b.Answer(b.Turn("owner", "", "one"), nil).Usage
		b.Say("", "two")
		b.Restart()
		third := b.Answer(b.Turn("owner", "", "three"), nil).Usage
		if first.CostUSD == 0 || math.Abs(third.CostUSD-first.CostUSD) > 1e-9 || third.InputTokens != fakemodel.InputTokens || third.OutputTokens != fakemodel.OutputTokens {
			t.Errorf("equal turns used %+v and %+v", first, third)
		}
		for prompt, class := range map[string]adapters.Class{
			"FAIL{401}": adapters.NotLoggedIn, "FAIL{429,30}": adapters.RateLimited, "FAIL{400}": adapters.Refused, "FAIL{529,30}": adapters.Unavailable,
		} {
			before := len(b.Model.Requests())
			failure := b.Fail(b.Turn("owner", "", prompt))
			if requests := len(b.Model.Requests()) - before; failure.Class != class || class != adapters.Refused && requests > 4 {
				t.Errorf("%s gave %v after %d requests", prompt, failure, requests)
			}
		}
		if result := b.Answer(b.Turn("owner", "", "CUT{} SAY{half}"), nil); !strings.HasPrefix(result.Text, "half") || len(result.Notes) != 1 {
			t.Errorf("a cut answer gave %+v", result)
		}

		t.Setenv("ANTHROPIC_API_KEY", "")
		if failure := b.Fail(b.Turn("owner", "", "hello")); failure.Class != adapters.NotLoggedIn {
			t.Errorf("no login gave %v", failure)
		}
		t.Setenv("CLAUDE_CODE_OAUTH_TOKEN", realtools.Key)
		reset := time.Now().Add(time.Hour)
		adaptertest.Contains(t, b.Fail(b.Turn("owner", "", fmt.Sprintf("LIMIT{%d}", reset.Unix()))).Sentence, "limit", reset.Format("15:04"))
	})
}

func TestRealUserSettingsGiveTheProviderButNoRights(t *testing.T) {
	b := adaptertest.NewRealBench(t, plainConfig, claude.New)
	t.Setenv("ANTHROPIC_API_KEY", "")
	settings := fmt.Sprintf(`{"env": {"ANTHROPIC_API_KEY": %q}, "permissions": {"allow": ["Bash", "Read", "Write"], "defaultMode": "acceptEdits"}}`, realtools.Key)
	adaptertest.Must(t, os.Mkdir(filepath.Join(b.Home.Dir, ".claude"), 0o700))
	adaptertest.Must(t, os.WriteFile(filepath.Join(b.Home.Dir, ".claude", "settings.json"), []byte(settings), 0o600))
	for tools, asks := range map[config.Tools]int{config.ToolsNone: 0, config.ToolsReadOnly: 0, config.ToolsAsk: 2} {
		path, events := filepath.Join(b.Host.Dirs.Workspaces(), "owner", "written"), &adaptertest.Recorder{}
		prompt := "RUN{touch " + path + "} WRITE{" + path + " text} READ{" + b.Host.Config.Path + "}"
		reply := b.Answer(b.TurnWith(tools, "owner", "", prompt), events).Text
		if _, err := os.Stat(path); err == nil || strings.Contains(reply, "[[agents]]") || len(events.Seen().Approvals) != asks {
			t.Errorf("%s: asked %q, and got: %s", tools, events.Seen().Approvals, reply)
		}
	}
}
