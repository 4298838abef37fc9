//go:build real

package realtools_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func TestRealProgramsReachTheScriptedModel(t *testing.T) {
	home := realtools.NewHome(t, fakemodel.Start(t).URL)
	for program, args := range map[string][]string{
		"codex":  {"exec", "--skip-git-repo-check", "-"},
		"claude": {"--print"},
		"kimi":   {"-p", "--stdin"},
	} {
		cmd := exec.CommandContext(t.Context(), realtools.Path(t, program), args...)
		cmd.Env, cmd.Dir, cmd.Stdin = home.Env, t.TempDir(), strings.NewReader("hello")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "ECHO[hello] prior=0") {
			t.Errorf("%s: %v\n%s", program, err, output)
		}
	}
}
