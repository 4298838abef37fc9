package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/config"
)

const sound = `[[identities]]
id = "owner"
aliases = [{ channel = "telegram", id = "7000000001" }]

[[agents]]
id = "codex"
kind = "codex-cli"
aliases = ["codex", "cx"]
registry = { description = """two
lines""" }

[[routing]]
identity = "owner"
default_agent = "codex"
`

func save(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Load(save(t, filepath.Join(t.TempDir(), "config.toml"), text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func wantAll(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("want %q in:\n%v", want, got)
		}
	}
}

func TestAFileLoadsTheSameHoweverItWasSaved(t *testing.T) {
	crlf := strings.ReplaceAll(sound, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"plain":           sound,
		"byte-order mark": "\ufeff" + sound,
		"CRLF":            crlf,
		"UTF-16":          utf16,
		"no last newline": strings.TrimSpace(sound),
		"numeric id":      strings.Replace(sound, `"7000000001"`, "7000000001", 1),
		"padded id":       strings.Replace(sound, `"7000000001"`, `" 7000000001 "`, 1),
		"capitals":        strings.NewReplacer("telegram", "Telegram", "codex-cli", "Codex-CLI", `identity = "o`, `identity = "O`).Replace(sound),
		"route by alias":  strings.Replace(sound, `default_agent = "codex"`, `default_agent = "CX"`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			cfg := load(t, text)
			if warnings, err := cfg.Problems(); warnings != nil || err != nil {
				t.Fatal(warnings, err)
			}
			account, agent, route := cfg.Identities[0].Aliases[0], cfg.Agents[0], cfg.Routes[0]
			got := fmt.Sprintln(account.Channel, account.ID, agent.Kind, agent.Registry.Description, route.Identity, route.DefaultAgent)
			if want := "telegram 7000000001 codex-cli two\nlines owner codex\n"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAnAgentAloneIsAWholeConfig(t *testing.T) {
	cfg := load(t, "[[agents]]\nid = 'a'\nkind = 'echo'")
	if warnings, err := cfg.Problems(); warnings != nil || err != nil {
		t.Fatal(warnings, err)
	}
	if owner := cfg.Identities[0]; !owner.IsOperator() || !owner.TerminalOnly {
		t.Errorf("the implied owner is %+v", owner)
	}
	if cfg.Context.BufferSize != 20 || cfg.Context.InjectDepth != 5 || cfg.Limits.MaxAgentProcesses != 16 {
		t.Errorf("defaults are %+v and %+v", cfg.Context, cfg.Limits)
	}
}

func TestAllErrorsComeAtOnceWithTheirPlaceAndRemedy(t *testing.T) {
	cfg := load(t, sound+`allowed_agents = ["codex"]
btw_agent = "second"
fallback_agents = ["codx"]

[[identities]]
id = "guest"
aliases = [{ channel = "telegram", id = 7000000001 }, { channel = "sms", id = 1.5 }]

[[identities]]
id = "Guest"

[[agents]]
id = "second"
aliases = ["CX"]
timeout_ms = "5000"
tools = "all"

[[agents]]
kind = "echo"
timeout_ms = 0

[[routing]]
identity = "gest"
default_agent = "codex"
allowed_agents = "codex"

[channels]
kind = "telegram"

[limits]
max_concurrent_turns = 0

[permissions]
default = "deny"
`)
	_, err := cfg.Problems()
	wants := []string{
		`[[routing]] "owner": btw_agent names "second", which this route does not allow: add it to allowed_agents`,
		`[[routing]] "owner": fallback_agents names "codx", which is not in [[agents]]; did you mean "codex"?`,
		`[[identities]] "guest", [[identities.aliases]] number 1: id already belongs to "owner"`,
		`[[identities]] "guest", [[identities.aliases]] number 2: id must be text in quotes or a whole number, not 1.5`,
		`[[identities]] "Guest": id is used twice`,
		`[[agents]] "second": kind is required: add kind = ...`,
		`[[agents]] "second": aliases holds "CX", which already names the agent "codex"`,
		`[[agents]] "second": timeout_ms must be a whole number, without quotes, not text`,
		`[[agents]] "second": tools must be "none", "read-only", "ask" or "full", not "all"`,
		`[[agents]] "echo": id is required`,
		`[[agents]] "echo": timeout_ms must be from 1 to`,
		`[[routing]] "gest": identity names "gest", who is not in [[identities]]; did you mean "guest"?`,
		`[[routing]] "gest": allowed_agents must be a list, such as ["a", "b"], not text`,
		`channels must be a list of tables, each written [[channels]], not a single table`,
		`[limits]: max_concurrent_turns must be from 1 to`,
		`permissions is not enforced, so it is refused`,
	}
	for _, want := range wants {
		wantAll(t, err, cfg.Path+": "+want)
	}
	if lines := strings.Count(fmt.Sprint(err), "\n") + 1; lines != len(wants) {
		t.Errorf("got %d errors, want %d:\n%v", lines, len(wants), err)
	}
}

func TestKeysWithNoEffectWarn(t *testing.T) {
	warnings, err := load(t, sound+`allowed_agent = ["codex"]
[[identities]]
id = "guest"
[[channels]]
kind = "telegram"
[limit]
[memory]
`).Problems()
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, warnings,
		`[[routing]] "owner": allowed_agent is not a known key, and is ignored; did you mean "allowed_agents"?`,
		`limit is not a known key, and is ignored; did you mean "limits"?`,
		`"guest": id has no [[routing]] rule`, "enabled is missing, so this channel is off", "memory has no effect")
}

func TestSyntaxErrorsNameTheLineAndRemedy(t *testing.T) {
	for line, want := range map[string]string{
		`model = “gpt”`:          "replace the curly quotes",
		"model\u00a0= \"gpt\"":   "no-break space",
		`cwd = "C:\Users\owner"`: "'single quotes'",
		`model = gpt`:            `text needs "quotes"`,
		`id = "again"`:           "already been defined",
	} {
		_, err := config.Parse("/etc/config.toml", "[[agents]]\nid = 'a'\n"+line+"\n")
		wantAll(t, err, "/etc/config.toml: line 3: ", want)
	}
}

func TestNoValueOfAnyTypePanics(t *testing.T) {
	tables := rapid.SampledFrom([]string{"[[agents]]", "[[identities]]", "[[routing]]", "[[channels]]", "[limits]", "[context]", ""})
	keys := rapid.SampledFrom(strings.Fields("id kind aliases registry tools cwd timeout_ms identity default_agent allowed_agents enabled agents limits context buffer_size"))
	values := rapid.SampledFrom([]string{`"a"`, `""`, "-1", "1.5", "true", "[]", `["a", 1]`, "[[1]]", "{}", "[{}]", `[{id = []}, 2]`, "2027-01-02"})
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		for _, table := range rapid.SliceOfNDistinct(tables, 1, 4, rapid.ID).Draw(t, "tables") {
			fmt.Fprintln(&text, table)
			for _, key := range rapid.SliceOfNDistinct(keys, 0, 5, rapid.ID).Draw(t, "keys") {
				fmt.Fprintln(&text, key, "=", values.Draw(t, "value"))
			}
		}
		cfg, err := config.Parse("/config.toml", text.String())
		if err == nil {
			_, err = cfg.Problems()
		}
		if err != nil && !strings.HasPrefix(err.Error(), "/config.toml: ") {
			t.Fatalf("the error names no file: %v", err)
		}
	})
}

func TestSearchPath(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_DATA_HOME", "relative/paths/are/ignored")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("CALCIFORGE_CONFIG_HOME", "")
	// Each step outranks those before it.
	for _, step := range []struct{ variable, value, dir string }{
		{"HOME", home, ".calciforge"},
		{"HOME", home, ".config/calciforge"},
		{"XDG_CONFIG_HOME", home + "/xdg", "xdg/calciforge"},
		{"CALCIFORGE_CONFIG_HOME", "~/own", "own"},
	} {
		t.Setenv(step.variable, step.value)
		want := save(t, filepath.Join(home, step.dir, "config.toml"), "")
		dirs, err := config.UserDirs()
		if got, _ := dirs.Find(); got != want || err != nil {
			t.Errorf("found %q, %v; want %q", got, err, want)
		}
		if want := home + "/.local/share/calciforge/workspaces"; dirs.Workspaces() != want {
			t.Errorf("workspaces are in %q, want %q", dirs.Workspaces(), want)
		}
	}
}
