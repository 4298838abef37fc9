package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

const initConfig = ".config/calciforge/config.toml"

func TestInitLeadsFromNothingToAnAnswerOnTelegram(t *testing.T) {
	t.Parallel()
	telegram := faketelegram.Start(t)
	h := opsHome(t, "", "nomic-embed-text", "small:latest", "large:latest")
	owner, stranger := telegram.Private(42), telegram.Private(66)
	stranger.Say("/start")

	p := h.Start("\nlarge\r\n "+faketelegram.Token+" \n", "init", "--telegram-api-url", telegram.URL)
	var code []string
	daemon.Eventually(t, "the code", func() bool {
		code = regexp.MustCompile(`send (\w{8}) to @` + faketelegram.BotName).FindStringSubmatch(p.Stdout.String())
		return code != nil
	})
	stranger.Say("AAAAAAAA")
	telegram.Group(-100, 66).Say(code[1])
	owner.Say("/start " + strings.ToLower(code[1]))
	output := opsExpect(t, p.Wait(), 0, "Your Telegram id is 42", "calciforge chat")
	config := opsRead(t, h.Path(initConfig))
	if strings.Contains(output+config, faketelegram.Token) || !strings.Contains(config, `model = "large"`) || telegram.Pending() != 0 {
		t.Errorf("%d updates are left, and the config is:\n%s", telegram.Pending(), config)
	}
	opsExpect(t, h.Run("", "doctor"), 0, "are private", "@"+faketelegram.BotName)

	h.Serve()
	owner.Say("hello")
	owner.Await(t, "modelled")
	if shown := stranger.Shown(); len(shown) > 0 {
		t.Errorf("the stranger was sent %v", shown)
	}
	opsExpect(t, h.Run(faketelegram.Token, "init", "--force", "--agents", "echo", "--telegram-api-url", telegram.URL), 1, "could take its messages")
}

func TestInitTakesFlagsAndKeepsTheOldConfig(t *testing.T) {
	t.Parallel()
	telegram := faketelegram.Start(t)
	h := opsHome(t, "# mine\n")
	opsProgram(h, "codex", `[ "$1" = --version ] || { echo "Not logged in" >&2; exit 1; }`)
	opsProgram(h, "claude", "")
	args := []string{
		"init", "--yes", "--agents", "Claude,codex", "--tools", "ask", "--telegram-id", "42", "--telegram-api-url", telegram.URL,
		"--telegram-token-file", h.Write("token", "\uFEFF"+faketelegram.Token+"\r\n"),
	}
	opsExpect(t, h.Run("", args...), 1, "--force")
	opsExpect(t, h.Run("", append(args, "--force")...), 0, "Ollama has no model", "fix: calciforge login codex")
	opsExpect(t, daemon.Result{Stdout: opsRead(t, h.Path(initConfig))}, 0, `default_agent = "claude"`, `tools = "ask"`, "persistent = true", `id = "42"`)
	if kept, _ := filepath.Glob(h.Path(initConfig + ".bak.*")); len(kept) != 1 || opsRead(t, kept[0]) != "# mine\n" {
		t.Errorf("the old config was kept as %q", kept)
	}
	if result := h.Run("", "--validate"); result.Status != 0 || result.Stderr != "" {
		t.Errorf("the new config is not clean: %s", result.Stderr)
	}
}

func TestInitWritesNothingAfterAWrongAnswer(t *testing.T) {
	t.Parallel()
	telegram := faketelegram.Start(t)
	h := opsHome(t, "")
	for want, args := range map[string][]string{
		`--agents: "codex" is not one of echo`: {"--agents", "codex"},
		`--tools: "all" is not one of`:         {"--tools", "all"},
		"must be a number":                     {"--telegram-id", "@owner"},
		"needs a bot":                          {"--telegram-id", "42"},
		"needs the agent ollama":               {"--ollama-model", "small"},
		"is empty":                             {"--telegram-token-file", h.Write("empty", "\n")},
		"token is malformed":                   {"--telegram-token-file", h.Write("odd", `not "a" token`)},
		"token was refused":                    {"--telegram-token-file", h.Write("wrong", "1:wrong")},
	} {
		opsExpect(t, h.Run("", append([]string{"init", "--yes", "--telegram-api-url", telegram.URL}, args...)...), 1, want)
	}
	if _, err := os.Stat(h.Path(".config")); err == nil {
		t.Error("something was written")
	}
	opsExpect(t, h.Run("", "init"), 0, "echo is a demo")
	opsExpect(t, h.Run("", "ask", "ping"), 0, "ping")
}
