package local_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/echo"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
)

// shellAs makes a program that is sh, with Claude's variables and state.
func shellAs(t *testing.T, keys string) (b *adaptertest.Bench, program *local.Program) {
	t.Setenv("HOME", t.TempDir())
	b = adaptertest.NewBench(t, "[[agents]]\nid = \"helper\"\nkind = \"echo\"\ncommand = \"sh\"\n"+keys, func(runtime *local.Runtime) adapters.Factory {
		return func(cfg config.Agent, host *adapters.Host) adapters.Agent {
			program = runtime.Program(cfg, local.Claude)
			return echo.New(cfg, host)
		}
	})
	return b, program
}

func runScript(t *testing.T, program *local.Program, turn adapters.Turn, script string) (output string, code int) {
	t.Helper()
	spec, err := program.Spec(turn, []string{"-c", script}, "A=default", "B=default")
	adaptertest.Must(t, err)
	spec.Confine = program.Confinement(turn, spec)
	exit, err := program.Run(t.Context(), turn, spec, turn.Prompt, func(stdout io.Reader) error {
		text, err := io.ReadAll(stdout)
		output = string(text)
		return err
	})
	adaptertest.Must(t, err)
	return output, exit.Code
}

func TestEnvironmentIsSmall(t *testing.T) {
	for _, name := range []string{"BOT_TOKEN", "OPENAI_API_KEY", "PATHOLOGY", "ANTHROPIC_API_KEY", "LC_TIME", "NAMED"} {
		t.Setenv(name, "value-of-"+name)
	}
	b, program := shellAs(t, `env = { B = "{{secret:NAMED}}" }`)
	turn := b.Turn("owner", "", strings.Repeat("input that it never reads", 1<<16))
	output, _ := runScript(t, program, turn, "env")
	adaptertest.Contains(t, output, "A=default", "B=value-of-NAMED", "value-of-ANTHROPIC_API_KEY", "value-of-LC_TIME", "CALCIFORGE_ARTIFACT_DIR="+turn.OutDir)
	if strings.Count(output, "value-of-") != 3 || strings.Contains(b.Host.Config.Secrets.Hide(output), "value-of-ANTHROPIC") {
		t.Errorf("too much was passed on, or the vendor's key is not masked:\n%s", output)
	}
}

func TestEachLevelIsConfined(t *testing.T) {
	b, program := shellAs(t, "")
	if !program.CanConfine {
		t.Skip("this system has no Landlock")
	}
	neighbour, codex := b.Turn("neighbour", "", "").Workspace, filepath.Join(os.Getenv("HOME"), ".codex")
	adaptertest.Must(t, os.Mkdir(codex, 0o700))
	adaptertest.Must(t, os.Mkdir(filepath.Join(os.Getenv("HOME"), ".ssh"), 0o700))
	every := []config.Tools{config.ToolsReadOnly, config.ToolsAsk, config.ToolsFull}
	for script, allowedAt := range map[string][]config.Tools{
		`ls && touch "$TMPDIR/f" "$HOME/.claude/f"`: every,
		`ls "$HOME/.ssh"`:           every[1:],
		"touch f":                   every[1:],
		"cat " + b.Host.Config.Path: nil,
		"ls " + neighbour:           nil,
		"ls " + codex:               nil,
	} {
		for _, tools := range every {
			if _, code := runScript(t, program, b.TurnWith(tools, "owner", "", ""), script); (code == 0) != slices.Contains(allowedAt, tools) {
				t.Errorf("%s at %s: exit code %d", script, tools, code)
			}
		}
	}
}

func TestLongLinesAreWholeAndTheLastNeedsNoEnding(t *testing.T) {
	want := []string{"one", strings.Repeat("x", 100_000), "", "last"}
	var got []string
	adaptertest.Must(t, local.Lines(func(line []byte) error {
		got = append(got, string(line))
		return nil
	})(strings.NewReader(strings.Join(want, "\r\n"))))
	if !slices.Equal(got, want) {
		t.Errorf("got %.20q", got)
	}
}

func TestErrorsAreExplained(t *testing.T) {
	_, program := shellAs(t, "")
	for _, c := range []struct {
		text     string
		class    adapters.Class
		sentence string
	}{
		{"You’ve hit your usage limit. Purchase more credits or try again at Jan 15th, 2027 7:59 AM.", adapters.RateLimited, "again at Jan 15th, 2027 7:59 AM."},
		{"You've hit your limit · resets 5pm (Europe/Paris)", adapters.RateLimited, "again at 5pm (Europe/Paris)."},
		{"Claude AI usage limit reached|1900000000", adapters.RateLimited, time.Unix(1900000000, 0).Format("15:04")},
		{"Rate limit reached. Please try again in 1.5s. Visit our site", adapters.RateLimited, "again in 1.5s."},
		{"status 429, Retry-After: 120", adapters.RateLimited, "in 2m0s"},
		{"Not logged in · Please run /login", adapters.NotLoggedIn, "calciforge login helper"},
		{"unexpected status 401 Unauthorized", adapters.NotLoggedIn, "not logged in"},
		{"API Error: 529 Overloaded", adapters.Unavailable, "model service"},
		{"TypeError at /opt/agent/main.js:429:500", adapters.Refused, "TypeError at [path]"},
	} {
		if got := program.Failure(c.text); got.Class != c.class || !strings.Contains(got.Sentence, c.sentence) {
			t.Errorf("%s: %s: %s", c.text, got.Class, got.Sentence)
		}
	}
}
