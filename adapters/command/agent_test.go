package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/command"
	"github.com/calciforge/calciforge/internal/process"
)

const header = "[[agents]]\nid = 'tool'\nkind = 'cli'\n"

// bench makes an agent of a shell script.
func bench(t testing.TB, kind adaptertest.Kind, script, lines string) *adaptertest.Bench {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tool")
	adaptertest.Must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	return adaptertest.NewBench(t, fmt.Sprintf("%scommand = %q\n%s", header, path, lines), kind)
}

const showArgs = `printf '<%s>' "$@"`

func TestConformance(t *testing.T) {
	const script = `message=${2:-$(cat)}
case $message in
hang) echo working; sleep 600 & wait ;;
crash) echo partial; exit 3 ;;
empty) ;;
huge) yes "$(printf '€%.0s' $(seq 1000))" | head -n 400 ;;
*) printf '%s\n' "$message" ;;
esac`
	for name, c := range map[string]struct {
		kind  adaptertest.Kind
		lines string
	}{
		"cli":          {command.New, ""},
		"on a pty":     {command.New, "pty = true\nargs = []"},
		"artifact-cli": {command.NewArtifact, ""},
	} {
		t.Run(name, adaptertest.Suite{
			Start: func(t *testing.T) *adaptertest.Bench { return bench(t, c.kind, script, c.lines) },
			Hang:  "hang", Crash: "crash", Empty: "empty", Huge: "huge", Forgets: true,
		}.Run)
	}
}

func TestHowTheMessageArrives(t *testing.T) {
	for _, c := range []struct {
		kind               adaptertest.Kind
		args, prompt, want string
	}{
		{command.New, "", "two words", "<-m><two words>"},
		{command.New, "", "--version", "<-m>< --version>"},
		{command.New, "args = ['{session}{message}']", "-x", "< -x>"},
		{command.New, "args = ['--ask={message}']", "-x", "<--ask=-x>"},
		{command.New, "args = ['{message}', '{model}']", "{model} {message}", "<{model} {message}><>"},
		{command.New, "args = ['run']", "-x\n\nmore", "<run>-x\n\nmore"},
		{command.NewArtifact, "args = ['{message}']", "draw", "<Read the task from standard input.>draw"},
	} {
		if got := bench(t, c.kind, showArgs+"; cat", c.args).Say("", c.prompt); got != c.want {
			t.Errorf("%s with %q: got %q, want %q", c.args, c.prompt, got, c.want)
		}
	}
}

func TestAShellNeverParsesTheMessage(t *testing.T) {
	const script = `printf '<%s>' {message} "it's {message}" 'a "{message}' \"{message}`
	b := adaptertest.NewBench(t, fmt.Sprintf("%scommand = 'sh'\nargs = ['-ec', %q]", header, script), command.New)
	pieces := rapid.SampledFrom([]string{"'", `"`, `\`, "$(echo x)", "`echo x`", ";", " ", "\n", "*", "$HOME", "{message}", "{model}", "é"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "") + "."
		if got, want := b.Say("", text), fmt.Sprintf(`<%s><it's %[1]s><a "%[1]s><"%[1]s>`, text); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
	adaptertest.Contains(t, b.Say("", "-x"), "< -x>")
}

func TestWhatCannotBePassedIsRefused(t *testing.T) {
	for _, c := range []struct{ lines, prompt, want string }{
		{"", strings.Repeat("x", 128<<10), "up to 127 KiB"},
		{"", "a\x00b", "NUL"},
		{"model = '--yolo'", "hi", "cannot begin with a dash"},
		{"pty = true\nargs = []", "a\x03b", "control characters"},
	} {
		b := bench(t, command.New, showArgs, c.lines)
		adaptertest.Contains(t, b.Fail(b.Turn("owner", "", c.prompt)).Sentence, c.want)
	}
}

func TestContextIsKeptWhileItFits(t *testing.T) {
	b := bench(t, command.New, `printf %s "$2" | wc -c`, "")
	for size, want := range map[int]string{100_000: "100004 []", 200_000: "2 [The earlier conversation could not"} {
		turn := b.Turn("owner", "", "hi")
		turn.Context = strings.Repeat("x", size)
		result := b.Answer(turn, nil)
		adaptertest.Contains(t, fmt.Sprint(result.Text, " ", result.Notes), want)
	}
}

func TestTheEnvironment(t *testing.T) {
	t.Setenv("BOT_TOKEN", "ours alone")
	b := bench(t, command.New, showArgs+"; env", "model = 'm1'\nargs = ['{session_uuid}']\nenv = { BOTH = '{model}/{session}', OUT = '{artifact_dir}' }")
	turn := b.Turn("owner", "work", "hi")
	got := b.Answer(turn, nil).Text
	adaptertest.Contains(t, got, "<work>", "BOTH=m1/work", "OUT="+turn.OutDir, "CALCIFORGE_ARTIFACT_DIR="+turn.OutDir,
		"CALCIFORGE_MODEL=m1", "CALCIFORGE_MODEL_OVERRIDE=m1", "CALCIFORGE_SESSION=work", "CALCIFORGE_SESSION_UUID=work")
	if strings.Contains(got, "BOT_TOKEN") {
		t.Error("it got our token")
	}
	adaptertest.Contains(t, b.Answer(b.Turn("guest", "work", "hi"), nil).Text, "@work>")
}

func TestFailuresHaveAClass(t *testing.T) {
	for script, want := range map[string]adapters.Class{
		"echo 'half an answer'; exit 1":      adapters.Crashed,
		"echo 'Not logged in' >&2; exit 1":   adapters.NotLoggedIn,
		"echo 'rate limit exceeded'; exit 1": adapters.RateLimited,
		"no-such-program":                    adapters.NotInstalled,
	} {
		for _, lines := range []string{"", "pty = true"} {
			b := bench(t, command.New, script, lines)
			if got := b.Fail(b.Turn("owner", "", "hi")); got.Class != want {
				t.Errorf("%q %s: got %v, want %s", script, lines, got, want)
			}
		}
	}
}

func TestAStatedToolsLevelIsEnforcedOrRefused(t *testing.T) {
	if !process.CanConfine() {
		_, err := adaptertest.Problems(t, header+"command = 'sh'\ntools = 'read-only'", command.New)
		adaptertest.Contains(t, fmt.Sprint(err), "tools cannot be enforced")
		return
	}
	const script = `touch new || echo no write; cat "$2" || echo no read; touch "$CALCIFORGE_ARTIFACT_DIR/a" && echo file out`
	for _, lines := range []string{"", "pty = true"} {
		b := bench(t, command.New, script, "tools = 'read-only'\n"+lines)
		adaptertest.Contains(t, b.Say("", b.Host.Config.Path), "no write", "no read", "file out")
	}
}

func TestATerminalsDrawingIsRemoved(t *testing.T) {
	const script = `[ -t 0 ] && [ -t 1 ] || exit 1
read -r line
printf '\033]0;title\007\033[?25l10%%\r50%%\r\033[K\033[1;32m%s\033[0m\r\033[?25h\n' "$line"
printf 'spin\033[2K\033[1G  kept\n\nwait |\b/\b-\b\007ok\nspin\r\033[K'`
	if got, want := bench(t, command.New, script, "pty = true\nargs = []").Say("", "héllo"), "héllo\n  kept\n\nwait ok"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALongMessageIsTypedWhole(t *testing.T) {
	text := strings.Repeat(strings.Repeat("é", 5120)+"\n\n", 30) + "end"
	if got := bench(t, command.New, "cat", "pty = true\nargs = []").Say("", text); got != text {
		t.Errorf("got %d bytes of %d", len(got), len(text))
	}
	adaptertest.NoLeaks(t)
	adaptertest.Contains(t, bench(t, command.New, "echo unread", "pty = true\nargs = []").Say("", text), "unread")
}

func BenchmarkTurn(b *testing.B) {
	for name, lines := range map[string]string{"pipe": "", "pty": "pty = true"} {
		agent := bench(b, command.New, showArgs, lines)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				agent.Say("", "hello")
			}
		})
	}
}
