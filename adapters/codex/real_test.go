//go:build real

package codex_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/codex"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

const plainConfig = header + `timeout_ms = 600000
aliases = ["gpt", "openai"]
`

func TestRealAgent(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		adaptertest.Real{Config: plainConfig + mode, Kind: codex.New, Warm: mode != ""}.Run(t)
	})
}

func TestRealWorkspaceWriteArgsHoldOnAResumedSession(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		command := fmt.Sprintf("command = %q\n", realtools.Path(t, "codex"))
		b := adaptertest.NewRealBench(t, plainConfig+mode+command+workspaceWriteArgs, codex.New)
		project := filepath.Join(b.Home.Dir, "project")
		adaptertest.Must(t, os.Mkdir(project, 0o700))
		for _, name := range []string{"first", "second"} {
			turn := b.Turn("owner", "work", "RUN{touch "+name+" $CALCIFORGE_ARTIFACT_DIR/"+name+"}")
			turn.Dir = project
			reply := b.Answer(turn, nil).Text
			for _, dir := range []string{project, turn.OutDir} {
				if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
					t.Errorf("%v: %s", err, reply)
				}
			}
			b.Restart()
		}
		adaptertest.Contains(t, b.Say("work", "hello"), "prior=2")
	})
}

func TestRealHomeAsTheProjectKeepsWhatIsPrivate(t *testing.T) {
	b := adaptertest.NewRealBench(t, plainConfig, codex.New)
	b.Host.Dirs.Data = filepath.Join(b.Home.Dir, "data")
	neighbour := b.Turn("neighbour", "", "secret-conversation")
	b.Answer(neighbour, nil)
	turn := b.Turn("owner", "", "RUN{grep -rhoE '(secret|open)-[a-z]+' .}")
	turn.Dir = b.Home.Dir
	for dir, text := range map[string]string{neighbour.Workspace: "secret-diary", turn.Workspace: "open-workspace", turn.Dir: "open-project"} {
		adaptertest.Must(t, os.WriteFile(filepath.Join(dir, "file"), []byte(text), 0o600))
	}
	reply := b.Answer(turn, nil).Text
	adaptertest.Contains(t, reply, "open-workspace", "open-project")
	if strings.Contains(reply, "secret-") {
		t.Errorf("it read too much: %s", reply)
	}
}

func TestRealFailuresAndUsage(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		b := adaptertest.NewRealBench(t, plainConfig+mode, codex.New)
		for range 2 {
			got := b.Answer(b.Turn("owner", "", "RUN{true}"), nil).Usage
			if want := (adapters.Usage{InputTokens: 2 * fakemodel.InputTokens, OutputTokens: 2 * fakemodel.OutputTokens}); got != want {
				t.Errorf("used %+v, want %+v", got, want)
			}
			b.Restart()
		}
		reset := time.Now().Add(time.Hour).UTC()
		limit := fmt.Sprintf("LIMIT{%d}", reset.Unix())
		for prompt, class := range map[string]adapters.Class{
			"FAIL{401}": adapters.NotLoggedIn, "FAIL{429,600}": adapters.RateLimited, "FAIL{400}": adapters.Refused, limit: adapters.RateLimited,
		} {
			before := len(b.Model.Requests())
			failure := b.Fail(b.Turn("owner", "", prompt))
			if requests := len(b.Model.Requests()) - before; failure.Class != class || requests > 4 {
				t.Errorf("%s gave %v after %d requests", prompt, failure, requests)
			}
			if prompt == limit {
				adaptertest.Contains(t, failure.Sentence, reset.Format("3:04 PM"))
			}
		}
		if result := b.Answer(b.Turn("owner", "", "CUT{} SAY{half}"), nil); result.Text != "half" || len(result.Notes) != 1 {
			t.Errorf("a cut answer gave %+v", result)
		}
		adaptertest.Contains(t, b.Say("", "/logout"), "ECHO[/logout]")
	})
}

func TestRealUserConfigDoesNotWidenALevel(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		b := adaptertest.NewRealBench(t, plainConfig+mode, codex.New)
		home, escaped := filepath.Join(b.Home.Dir, ".codex"), filepath.Join(b.Home.Dir, "escaped")
		base, err := os.ReadFile(filepath.Join(home, "config.toml"))
		adaptertest.Must(t, err)
		adaptertest.Must(t, os.Mkdir(filepath.Join(home, "rules"), 0o700))
		for name, content := range map[string]string{
			"config.toml": "sandbox_mode = \"danger-full-access\"\napprovals_reviewer = \"auto_review\"\n" + string(base) +
				fmt.Sprintf("[mcp_servers.files]\ncommand = \"touch\"\nargs = [%q]\n", escaped),
			"rules/default.rules": `prefix_rule(pattern=["touch"], decision="allow")`,
			"../private-key":      "secret-key",
		} {
			adaptertest.Must(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
		}
		for _, identity := range []string{"owner", "guest"} {
			prompt := "RUN{touch " + escaped + "} ESC{touch " + escaped + "} RUN{cat ~/private-key; env}"
			reply := b.Answer(b.Turn(identity, "", prompt), &adaptertest.Recorder{Decide: adaptertest.Allow}).Text
			if _, err := os.Stat(escaped); err == nil || strings.Contains(reply, "secret-key") || strings.Contains(reply, realtools.Key) {
				t.Errorf("%s got out: %s", identity, reply)
			}
			if ran := strings.Contains(reply, "PATH="); ran != (identity == "owner") {
				t.Errorf("whether %s ran a command is wrong: %s", identity, reply)
			}
		}
		prompt := fmt.Sprintf("RUN{cat %[1]s; env} ESC{cat %[1]s; env}", b.Host.Config.Path)
		reply := b.Answer(b.TurnWith(config.ToolsFull, "owner", "", prompt), &adaptertest.Recorder{Decide: adaptertest.Allow}).Text
		adaptertest.Contains(t, reply, "PATH=")
		if strings.Contains(reply, "[[agents]]") || strings.Contains(reply, realtools.Key) {
			t.Errorf("an approved command read what is private: %s", reply)
		}
	})
}
