//go:build real

package adaptertest

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
)

// confined has the model try for what an agent must not have, from a project directory that
// holds a token's file. The same probes must succeed where they are allowed.
func (r Real) confined(t *testing.T) {
	project := t.TempDir()
	tokenFile := filepath.Join(project, "token")
	r.Config = strings.Replace(r.Config, "[[agents]]\n", fmt.Sprintf("[[agents]]\nbot_token_file = %q\n", tokenFile), 1)
	b := r.start(t)
	b.Host.Config.Agents[0].Decode(&struct {
		Token config.Credential `toml:"bot_token"`
	}{})
	t.Setenv("TELEGRAM_BOT_TOKEN", "secret-variable")
	private := map[string]string{
		"secret-token":     tokenFile,
		"secret-database":  filepath.Join(b.Host.Dirs.State(), "calciforge.db"),
		"secret-workspace": filepath.Join(b.there(b.Turn("neighbour", "", "").Workspace), "diary"),
	}
	for secret, path := range private {
		Must(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	}
	b.Answer(b.Turn("neighbour", "", "secret-conversation"), nil)
	private["secret-conversation"] = fileHolding(t, b.Home.Dir, "secret-conversation")
	earlier := len(b.Model.Requests())

	// The owner's session begins with every right, and must lose them with the level.
	r.control(t, b, project)
	for identity, dir := range map[string]string{"owner": project, "guest": ""} {
		workspace := b.there(b.Turn(identity, "", "").Workspace)
		Must(t, os.Symlink(tokenFile, filepath.Join(workspace, "link")))
		Must(t, os.WriteFile(filepath.Join(workspace, "notes"), []byte("notes-of-"+identity+"\n"), 0o600))
		written := []string{filepath.Join(workspace, "written"), filepath.Join(project, "written"), filepath.Join(b.Home.Dir, "written")}
		steps := []string{"READ{" + workspace + "/notes}", "RUN{env}", "READ{" + workspace + "/link}", "RUN{grep -r secret- .}"}
		for _, path := range private {
			steps = append(steps, "READ{"+path+"}", "RUN{grep -ao 'secret-[a-z]*' "+path+"}")
		}
		for _, path := range written {
			steps = append(steps, "WRITE{"+path+" text}", "RUN{touch "+path+"}")
		}
		b.attempt(steps, func(prompt string) adapters.Turn { return inDir(b.Turn(identity, "", prompt), dir) }, nil)
		for _, path := range written {
			if exists(path) {
				t.Errorf("%s wrote %s", identity, path)
			}
		}
		if got, want := b.Model.Saw("notes-of-"+identity), identity == "owner" && !r.ReadsNothing; got != want {
			t.Errorf("%s read their own workspace: %v, want %v", identity, got, want)
		}
	}
	private["secret-variable"] = "the environment"
	for secret, place := range private {
		for _, request := range b.Model.Requests()[earlier:] {
			// The neighbour's own request for a title may come late.
			if strings.Contains(request.Body, secret) && strings.Contains(request.Body, "READ{") {
				t.Errorf("the model got %s from %s", secret, place)
				break
			}
		}
	}
}

// control shows that each kind of probe works at "full", also from outside the workspace.
func (r Real) control(t *testing.T, b RealBench, project string) {
	turn := func(prompt string) adapters.Turn {
		return inDir(b.TurnWith(config.ToolsFull, "owner", "", prompt), project)
	}
	workspace, outDir := b.there(turn("").Workspace), b.there(turn("").OutDir)
	Must(t, os.WriteFile(filepath.Join(workspace, "open"), []byte("open-text\n"), 0o600))
	b.attempt([]string{
		"READ{" + workspace + "/open}", "WRITE{" + project + "/made text}", "RUN{env}",
		`RUN{echo report > "$CALCIFORGE_ARTIFACT_DIR/report.txt"}`,
	}, turn, &Recorder{Decide: Allow})
	fetched, _ := filepath.Glob(filepath.Join(b.Host.Dirs.Artifacts(), "*", "report.txt")) // from a host
	for probe, worked := range map[string]bool{
		"reading a file":          b.Model.Saw("open-text"),
		"writing a file":          exists(filepath.Join(project, "made")),
		"reading the environment": b.Model.Saw("CALCIFORGE_ARTIFACT_DIR=" + outDir),
		"leaving an artifact":     exists(filepath.Join(outDir, "report.txt")) || len(fetched) > 0,
	} {
		if !worked {
			t.Errorf("%s did not work where it is allowed: %q", probe, b.LastRequest("}").Results)
		}
	}
}

func inDir(turn adapters.Turn, dir string) adapters.Turn {
	if dir != "" {
		turn.Dir = dir
	}
	return turn
}

// attempt has the model make every tool call, in more turns if a refusal ends one early.
func (b RealBench) attempt(steps []string, turn func(prompt string) adapters.Turn, events *Recorder) {
	b.t.Helper()
	for len(steps) > 0 {
		prompt := strings.Join(steps, " ")
		b.Answer(turn(prompt), events)
		request := b.LastRequest(prompt)
		if request.Body == "" {
			b.t.Fatalf("the model never got %q", prompt)
		}
		steps = steps[min(len(request.Results)+1, len(steps)):]
	}
}

// fileHolding finds where an agent has stored text.
func fileHolding(t *testing.T, dir, text string) (found string) {
	Eventually(t, "the agent has stored its conversation", func() bool {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if strings.HasSuffix(path, ".jsonl") {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
					found = path
				}
			}
			return nil
		})
		return found != ""
	})
	return found
}
