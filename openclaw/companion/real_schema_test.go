//go:build real

package companion

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/sjson"

	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// bareEnviron has none of the vendors' keys, with which OpenClaw would try their models.
func bareEnviron(t *testing.T) []string {
	return append(slices.DeleteFunc(realtools.NewHome(t, "").Env, func(entry string) bool {
		return !strings.HasPrefix(entry, "HOME=") && !strings.HasPrefix(entry, "PATH=")
	}), "OPENCLAW_NO_AUTO_UPDATE=1", "DO_NOT_TRACK=1")
}

func output(t *testing.T, environ []string, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), realtools.Path(t, program), args...)
	command.Env, command.Stderr = environ, &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return out
}

func TestRealSchemaTakesEveryCombinationOfSettings(t *testing.T) {
	ollama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"models":[{"name":"local"}],"capabilities":["tools"]}`)
	}))
	defer ollama.Close()
	withModels := []string{"OPENAI_API_BASE=" + ollama.URL + "/v1", "OPENAI_API_KEY=dummy", "EMBEDDINGS_MODEL=embed", "CI_LLM_NUM_CTX=8192"}

	combinations := [][]string{nil}
	for _, choices := range [][][]string{{withMemory}, {withTools}, {withWake}, {withModels}, {withClouds(), withClouds("MODEL=m", "BASE_URL=http://cloud.test")}} {
		for _, without := range combinations {
			for _, choice := range choices {
				combinations = append(combinations, slices.Concat(without, choice))
			}
		}
	}
	// Each is reached from everything on, so that what an undoing leaves behind is checked too.
	everything, settings := combinations[len(combinations)-1], map[string][]string{}
	var dirs []string
	for _, environ := range combinations {
		runtime := newRuntime(t)
		reconciled(t, runtime, everything...)
		reconciled(t, runtime, environ...)
		dirs, settings[runtime.Dir] = append(dirs, runtime.Dir), environ
	}
	for _, path := range []string{"models.providers.openai.hubManaged", "plugins.entries.companionintelligence.config.bogus"} {
		runtime := newRuntime(t)
		corrupted, err := sjson.Set(reconciled(t, runtime, everything...), path, true)
		must(t, err)
		put(t, runtime.ConfigPath(), corrupted)
		dirs = append(dirs, runtime.Dir)
	}

	program, err := filepath.EvalSymlinks(realtools.Path(t, "openclaw"))
	must(t, err)
	var issues map[string][]string
	must(t, json.Unmarshal(output(t, append(bareEnviron(t), everything...), "node", append([]string{"testdata/validate.mjs", program}, dirs...)...), &issues))
	for _, dir := range dirs {
		if environ, isSound := settings[dir]; isSound && len(issues[dir]) > 0 {
			t.Errorf("%v is refused: %v", environ, issues[dir])
		} else if !isSound && len(issues[dir]) == 0 {
			t.Errorf("a corrupted config passed: %s", read(filepath.Join(dir, "openclaw.json")))
		}
	}
	t.Logf("%d combinations", len(settings))
}
