package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

// Configs as Calciforge's users have them: no header, no identities, and often no routing.
const (
	codexConfig = `[[agents]]
id = "codex"
kind = "codex-cli"
model = "gpt-5.5"
timeout_ms = 600000
aliases = ["gpt", "openai"]

[[routing]]
identity = "owner"
default_agent = "codex"
allowed_agents = ["codex"]
`
	claudeConfig = `[[agents]]
id = "claude-cli"
kind = "claude-cli"
model = "sonnet"
timeout_ms = 600000
aliases = ["claude", "sonnet"]
`
	kimiConfig = `[[agents]]
id = "kimi"
kind = "kimi-cli"
model = "kimi-k2.6"
args = ["--quiet", "--input-format", "text", "--no-thinking"]
aliases = ["kimi"]
`
	kimiACPConfig = `[[agents]]
id = "kimi-acp"
kind = "acp"
command = "kimi"
args = ["acp"]
`
)

func TestBareConfigsAndTheExampleLoadWithoutAWarning(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../config.example.toml")
	if err != nil {
		t.Fatal(err)
	}
	for _, config := range []string{codexConfig, claudeConfig, kimiConfig, kimiACPConfig, string(example)} {
		home := daemon.NewHome(t, "\ufeff"+strings.ReplaceAll(config, "\n", "\r\n"))
		result := home.Run("", "--validate")
		equal(t, result.Stderr, "")
		holds(t, result.Stdout, "is valid")
	}
}

func TestValidateNamesEveryProblemAtOnce(t *testing.T) {
	t.Parallel()
	result := daemon.NewHome(t, `
[permissions]
default = "deny"
[[agents]]
id = "a"
kind = "codex"
[[agents]]
id = "b"
kind = "openclaw-native"
[[agents]]
id = "c"
kind = "claude-cli"
persistnet = true
timeout_ms = "600"
[[routing]]
identity = "owner"
default_agent = "d"
[[channels]]
kind = "telegarm"
enabled = true
`).Run("", "--validate")
	equal(t, result.Status, 1)
	holds(t, result.Stderr, "config.toml: permissions", `[[agents]] "a": kind`, "codex-cli", `use "openclaw-channel"`,
		`did you mean "persistent"`, `"c": timeout_ms must be a whole number`, `default_agent names "d"`, `did you mean "telegram"`)
}

func TestTheDaemonSaysWhereItLookedForAConfig(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	result := home.Run("")
	equal(t, result.Status, 1)
	holds(t, result.Stderr, home.Path(".config/calciforge/config.toml"), "calciforge init")
	home.Write(".calciforge/config.toml", "[[agents]]\nid = 'second-place'\nkind = 'echo'")
	holds(t, home.Ask("!status"), "second-place")
}
