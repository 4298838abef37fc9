//go:build real

package acp_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/config"
)

func realConfig(command string) string {
	return "[[agents]]\nid = \"agent\"\nkind = \"acp\"\ncommand = \"" + command + "\"\n"
}

func TestRealClaude(t *testing.T) {
	adaptertest.Real{Config: realConfig("claude-agent-acp"), Kind: kind, Warm: true}.Run(t)
}

func TestRealCodex(t *testing.T) {
	adaptertest.Real{Config: realConfig("codex-acp"), Kind: kind, Warm: true, ReadsNothing: true, Escalates: true}.Run(t)
}

func TestRealCommandsMentionsAndErrors(t *testing.T) {
	for command, model := range map[string]string{"claude-agent-acp": "sonnet", "codex-acp": "gpt-6-sol"} {
		t.Run(command, func(t *testing.T) {
			b := adaptertest.NewRealBench(t, realConfig(command)+"model = \""+model+"\"", kind)
			outside := filepath.Join(b.Home.Dir, "diary")
			adaptertest.Must(t, os.WriteFile(outside, []byte("dear-diary"), 0o600))
			turn := func(prompt string) adapters.Turn { return b.TurnWith(config.ToolsFull, "owner", "", prompt) }

			result := b.Answer(turn(" /logout"), nil)
			adaptertest.Contains(t, result.Text, "ECHO[Message:  /logout]")
			if result.Usage.OutputTokens == 0 {
				t.Errorf("usage: %+v", result.Usage)
			}
			if b.Answer(turn("see @"+outside+" now"), nil); b.Model.Saw("dear-diary") {
				t.Error("a mention attached a file from outside the workspace")
			}
			adaptertest.Contains(t, b.LastRequest("now").Model, model)
			for prompt, class := range map[string]adapters.Class{"FAIL{429}": adapters.RateLimited, "FAIL{429,50}": adapters.RateLimited, "LIMIT{1900000000}": adapters.RateLimited} {
				if failure := b.Fail(turn(prompt)); failure.Class != class {
					t.Errorf("%s: got %v", prompt, failure)
				}
			}
		})
	}
}
