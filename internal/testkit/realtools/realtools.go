// Package realtools gives tests the real programs that .ci/install-tools installed, and a
// scratch home in which they reach nothing but a local model.
package realtools

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// root is found before any test changes HOME.
var root = cmp.Or(os.Getenv("CALCIFORGE_TEST_TOOLS"),
	filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache")), "calciforge-test-tools"))

// Dir is the directory that holds one folder for each installed set of programs.
func Dir() string { return root }

func binDirs() []string {
	packages, _ := filepath.Glob(filepath.Join(root, "*", "node_modules", ".bin"))
	programs, _ := filepath.Glob(filepath.Join(root, "*", "bin"))
	return append(packages, programs...)
}

// Path returns the installed copy of a program, and fails the test if there is none.
func Path(t testing.TB, program string) string {
	t.Helper()
	for _, dir := range binDirs() {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not in %s: run .ci/test-real, which installs it", program, root)
	return ""
}

// Home is a scratch home directory and the whole environment that goes with it.
type Home struct {
	Dir string
	Env []string
}

// NewHome points Codex, Claude Code and Kimi at modelURL, which has no "/v1", with dummy keys
// and with telemetry and updates off. PATH holds the installed programs and the system's.
func NewHome(t testing.TB, modelURL string) Home {
	t.Helper()
	// Not in the temporary directory, where Codex declines to set up its sandbox helpers.
	dir, err := os.MkdirTemp("/var/tmp", "calciforge-home-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for name, content := range map[string]string{".codex": codexConfig, ".kimi-code": kimiConfig} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name, "config.toml"), fmt.Appendf(nil, content, modelURL), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, program := range []string{"node", "codex", "claude", "kimi"} {
		Path(t, program) // else PATH would fall through to the system's copy
	}
	return Home{Dir: dir, Env: []string{
		"HOME=" + dir,
		"PATH=" + strings.Join(append(binDirs(), "/usr/bin", "/bin"), ":"),
		"LANG=C.UTF-8",
		"CALCIFORGE_TEST_TOOLS=" + root,
		"CODEX_API_KEY=" + Key,
		"ANTHROPIC_API_KEY=" + Key,
		"ANTHROPIC_BASE_URL=" + modelURL,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", // telemetry, error reports and updates
		"KIMI_DISABLE_TELEMETRY=1",
		"KIMI_CODE_NO_AUTO_UPDATE=1",
	}}
}

// Enter makes Env the test's own whole environment until it ends, for code that starts the
// programs from within the test. Like t.Setenv, it rules out t.Parallel.
func (h Home) Enter(t testing.TB) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
		_ = os.Unsetenv(name)
	}
	for _, entry := range h.Env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// Key is the dummy key that every program sends to the model.
const Key = "dummy-model-key"

const codexConfig = `model = "gpt-5.5"
model_provider = "local"
check_for_update_on_startup = false

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false # their catalogue is fetched at start
apps = false

[model_providers.local]
name = "local"
base_url = "%s/v1"
wire_api = "responses"
env_key = "CODEX_API_KEY"
`

const kimiConfig = `default_model = "kimi-k2.6"

[providers.local]
type = "kimi"
base_url = "%s/v1"
api_key = "` + Key + `"

[models."kimi-k2.6"]
provider = "local"
model = "kimi-k2.6"
max_context_size = 262144
capabilities = ["thinking", "image_in", "tool_use"]
`
