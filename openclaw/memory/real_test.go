//go:build real

package memory_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/realtools"
	"github.com/calciforge/calciforge/openclaw/memory"
)

func run(t *testing.T, home realtools.Home, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), realtools.Path(t, program), args...)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append([]string{"OPENCLAW_NO_AUTO_UPDATE=1", "DO_NOT_TRACK=1", "npm_config_offline=true"}, home.Env...)
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func TestRealPluginPassesItsOwnTestsOnNode(t *testing.T) {
	run(t, realtools.NewHome(t, ""), "", "node", "--test", "--test-timeout=120000", "testdata/plugin.test.js")
}

func TestRealTarballInstallsOnStockOpenClaw(t *testing.T) {
	home, dir := realtools.NewHome(t, ""), t.TempDir()
	if err := memory.Write(dir); err != nil {
		t.Fatal(err)
	}
	tarball := filepath.Join(dir, run(t, home, dir, "npm", "pack", "--silent"))
	run(t, home, home.Dir, "openclaw", "plugins", "install", "npm-pack:"+tarball, "--force", "--accept-capabilities")

	report := run(t, home, home.Dir, "openclaw", "plugins", "inspect", memory.ID, "--runtime", "--json")
	plugin := gjson.Get(report, "plugin")
	if plugin.Get("status").Str != "loaded" || !plugin.Get("memorySlotSelected").Bool() {
		t.Errorf("the plugin is not OpenClaw's memory:\n%s", report)
	}
	for _, tool := range []string{"memory_search", "memory_get", "memory_store"} {
		if !strings.Contains(gjson.Get(report, "tools").Raw, `"`+tool+`"`) {
			t.Errorf("%s is missing:\n%s", tool, report)
		}
	}
}
