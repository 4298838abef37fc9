package kimi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/kimi"
	"github.com/calciforge/calciforge/internal/config"
)

const agent = "[[agents]]\nid = \"kimi\"\nkind = \"kimi-cli\"\n"

func olderConfig(thinking string) string {
	return agent + fmt.Sprintf("model = \"kimi-k2.6\"\nargs = [\"--quiet\", \"--input-format\", \"text\", %q]\naliases = [\"kimi\"]\n", thinking)
}

// current answers as Kimi Code does, in its print mode.
const current = `#!/bin/sh
all="$*" id=session_$$
while [ $# -gt 0 ]; do
	case $1 in
	--session) id=$2; shift; [ -f "$KIMI_CODE_HOME/$id" ] || { echo "error: failed to run prompt: Session \"$id\" not found." >&2; exit 1; } ;;
	--model|--output-format) shift ;;
	-p|--stdin) ;;
	*) echo "error: unknown option '$1'" >&2; exit 1 ;;
	esac
	shift
done
prompt=$(sed 's/"/\\"/g')
say() { printf '{"role":"assistant","content":"%s"}\n' "$1"; }
touch "$KIMI_CODE_HOME/$id"
case $prompt in
HANG) say working; sleep 600 ;;
CRASH) exit 3 ;;
EMPTY) ;;
HUGE) say "$(head -c 2000000 /dev/zero | tr '\0' x)" ;;
SETUP) say "$all $KIMI_MODEL_THINKING_EFFORT $KIMI_CODE_TOOLS_DISABLED $(cat "$KIMI_CODE_HOME/credentials/login" "$KIMI_CODE_HOME/config.toml" | tr -d '"\n')" ;;
*) say "$prompt prior=$(grep -c . "$KIMI_CODE_HOME/$id")" ;;
esac
echo turn >>"$KIMI_CODE_HOME/$id"
printf '{"role":"meta","type":"session.resume_hint","session_id":"%s"}\n' "$id"
`

const older = `#!/bin/sh
case "$*" in *--stdin*) echo "Error: No such option: --stdin" >&2; exit 2 ;; esac
echo "$* <$(cat)>"
`

func start(t *testing.T, script, toml string) (b *adaptertest.Bench, home string) {
	command, home := filepath.Join(t.TempDir(), "kimi"), t.TempDir()
	adaptertest.Must(t, os.WriteFile(command, []byte(script), 0o700))
	return adaptertest.NewBench(t, toml+fmt.Sprintf("command = %q\nenv = { KIMI_CODE_HOME = %q }\n", command, home), kimi.New), home
}

func TestConformance(t *testing.T) {
	adaptertest.Suite{
		Start: func(t *testing.T) *adaptertest.Bench {
			b, _ := start(t, current, olderConfig("--no-thinking"))
			return b
		},
		Hang: "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "HUGE",
	}.Run(t)
}

func TestOlderFlagsAreTranslatedForKimiCode(t *testing.T) {
	for flag, effort := range map[string]string{"--thinking": "on", "--no-thinking": "off"} {
		b, _ := start(t, current, olderConfig(flag))
		adaptertest.Contains(t, b.Say("", "SETUP"), "--model kimi-k2.6 -p --stdin --output-format stream-json "+effort)
	}
}

func TestOlderKimiGetsItsFlagsUnchanged(t *testing.T) {
	for toml, want := range map[string]string{
		olderConfig("--thinking"): "--quiet --input-format text --thinking --model kimi-k2.6 --session ID <-hi>",
		agent:                     "--quiet --input-format text --no-thinking --session ID <-hi>",
		agent + "args = [\"--quiet\", \"-m\", \"{model}\", \"-S\", \"{session}\", \"{message}\"]\n": "--quiet -S ID  -hi <>",
	} {
		b, _ := start(t, older, toml+"tools = \"full\"\n")
		for range 2 {
			reply := b.Say("", "-hi")
			if got := strings.ReplaceAll(reply, b.Turn("owner", "", "").Session.NativeID, "ID"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if failure := b.Fail(b.TurnWith(config.ToolsNone, "guest", "", "hi")); failure.Class != adapters.Refused {
			t.Errorf("a turn without tools gave %v", failure)
		}
	}
}

func TestToolsAreTakenAwayWhereReadingCannotBeConfined(t *testing.T) {
	b, home := start(t, current, agent)
	b.Runtime.CanConfine = false
	adaptertest.Must(t, os.Mkdir(filepath.Join(home, "credentials"), 0o700))
	adaptertest.Must(t, os.WriteFile(filepath.Join(home, "credentials", "login"), []byte("logged-in"), 0o600))
	own := "default_model = \"mine\"\n[[permission.rules]]\ndecision = \"deny\"\npattern = \"FetchURL\"\n"
	adaptertest.Must(t, os.WriteFile(filepath.Join(home, "config.toml"), []byte(own), 0o600))
	adaptertest.Contains(t, b.Say("", "SETUP"), "Bash,Write,Edit", "enabled = [mcp__none__*]", "logged-in", "default_model = mine", "pattern = FetchURL")
}

func TestPersistentRefusesArgsThatItWouldIgnore(t *testing.T) {
	_, err := adaptertest.Problems(t, olderConfig("--thinking")+"persistent = true", kimi.New)
	adaptertest.Must(t, err)
	if _, err := adaptertest.Problems(t, agent+"persistent = true\nargs = [\"--plan\"]", kimi.New); err == nil {
		t.Error("--plan was accepted")
	}
}
