//go:build real

package gateway_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// Each agent asks for a cascade whose first model fails after it has begun to stream.
func TestRealAgentsCompleteAStreamedToolCallingTurn(t *testing.T) {
	for program, c := range map[string]struct {
		model, failure string
		args           []string
	}{
		"codex":  {"gpt-5.5", `data: {"type":"response.created"}`, []string{"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "-"}},
		"claude": {"claude-test", `data: {"type":"message_start"}`, []string{"--print", "--model", "claude-test", "--allowedTools", "Bash"}},
		"kimi":   {"kimi-k2.6", roleChunk, []string{"-p", "--stdin"}},
	} {
		t.Run(program, func(t *testing.T) {
			failing := newProvider(t, script{"down": breaksAfter(streams(c.failure + "\n\n"))})
			s, model := serveScripted(t, realtools.Key, fmt.Sprintf(`
[[proxy.providers]]
id = "failing"
url = %q
models = ["down"]
[[cascades]]
id = %q
models = [{ model = "down", context_window = 200000 }, { model = "fast", context_window = 200000 }]`, failing.url, c.model))
			cmd := exec.CommandContext(t.Context(), realtools.Path(t, program), c.args...)
			cmd.Env, cmd.Dir, cmd.Stdin = realtools.NewHome(t, s.url).Env, t.TempDir(), strings.NewReader("RUN{cat note}")
			_ = os.WriteFile(filepath.Join(cmd.Dir, "note"), []byte("read-by-the-tool"), 0o600)
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			_, result, _ := strings.Cut(string(output), "TOOL_RESULT[")
			check.Contains(t, result, "read-by-the-tool")
			check.Contains(t, failing.models(), "down")
			for _, request := range model.Requests() {
				check.Equal(t, fmt.Sprint(request.Model, " ", request.Stream, " ", request.Header.Get("Authorization")), "a true Bearer provider-key")
			}
			n := int64(len(model.Requests()))
			check.Eventually(t, "the provider's own counts are stored", func() bool {
				rows, _ := usage.Read(t.Context(), s.state, time.Time{})
				return len(rows) == 2 && rows[0].Counts == usage.Counts{Requests: n, Input: n * fakemodel.InputTokens, Output: n * fakemodel.OutputTokens}
			})
		})
	}
}

func TestRealOpenAIClientCompletesAStreamedToolCallingTurn(t *testing.T) {
	s, _ := serveScripted(t, realtools.Key, "")
	cmd := exec.CommandContext(t.Context(), realtools.Path(t, "node"), "testdata/client.mjs", filepath.Join(realtools.Dir(), "openai"), weatherPrompt)
	cmd.Env = []string{"HOME=" + t.TempDir(), "OPENAI_BASE_URL=" + s.url + "/v1", "OPENAI_API_KEY=" + realtools.Key}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Error(err)
	}
	check.Contains(t, string(output), "TOOL_RESULT[chat: sunny in Oslo]", "TOOL_RESULT[responses: sunny in Oslo]", "its stream ended before the answer did")
}
