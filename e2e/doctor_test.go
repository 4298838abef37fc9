package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

// doctorFinds checks that each of wanted, written "level|subject|words", is among the findings.
func doctorFinds(t *testing.T, h *daemon.Home, flags []string, wanted ...string) string {
	t.Helper()
	result := h.Run("", append([]string{"doctor", "--json"}, flags...)...)
	var report struct {
		OK       bool
		Findings []checkup.Finding
	}
	opsMust(t, json.Unmarshal([]byte(result.Stdout), &report))
	failed := false
	for _, f := range report.Findings {
		if failed = failed || f.Level == checkup.Error; (f.Fix == "") != (f.Level == checkup.OK) {
			t.Errorf("wrong fix in %+v", f)
		}
	}
	if failed == report.OK || failed != (result.Status == 1) {
		t.Errorf("status %d for %s", result.Status, result.Stdout)
	}
	for _, want := range wanted {
		parts := strings.Split(want, "|")
		if !slices.ContainsFunc(report.Findings, func(f checkup.Finding) bool {
			return string(f.Level) == parts[0] && f.Subject == parts[1] && strings.Contains(f.Message+" "+f.Fix, parts[2])
		}) {
			t.Errorf("no %s in %s", want, result.Stdout)
		}
	}
	return result.Stdout
}

func TestDoctorStopsAtAnInvalidConfig(t *testing.T) {
	t.Parallel()
	h := opsHome(t, "")
	doctorFinds(t, h, nil, "warn|config|calciforge init")
	doctorFinds(t, h, []string{"-c", "absent.toml"}, "error|config|absent.toml")
	h.Configure("[[agents]\n")
	doctorFinds(t, h, nil, "error|config|config.toml")
	h.Configure(`agents = [{ id = "a", kind = "ehco" }, { id = "b", kind = "cli", comand = "x" }]`)
	output := opsExpect(t, h.Run("", "doctor"), 1, `[error] config: [[agents]] "a"`, `[error] config: [[agents]] "b"`, "[warn ] config:", "        fix: ")
	if strings.Contains(output, "agent b") {
		t.Errorf("it went on:\n%s", output)
	}
}

func TestDoctorChecksProgramsWithoutRunningUnknownOnes(t *testing.T) {
	t.Parallel()
	h := opsHome(t, `agents = [
  { id = "out", kind = "codex-cli" },
  { id = "keyed", kind = "codex-cli", env = { CODEX_API_KEY = "{{secret:SET}}", HTTPS_PROXY = "http://u:proxy-password@127.0.0.1:1" } },
  { id = "unset", kind = "codex-cli", env = { CODEX_API_KEY = "{{secret:UNSET}}" } },
  { id = "broken", kind = "claude-cli" },
  { id = "absent", kind = "kimi-cli", persistent = true, cwd = "nowhere" },
  { id = "plain", kind = "cli", command = "deploy" },
  { id = "other", kind = "acp", command = "deploy" },
]`)
	h.Env = append(h.Env, "SET=a-secret-value", "http_proxy=http://127.0.0.1:1")
	opsProgram(h, "codex", `[ "$1" = --version ] && echo "codex-cli 1.2.3 $CODEX_API_KEY" || { echo "Not logged in" >&2; exit 1; }`)
	opsProgram(h, "claude", `echo "node: not found" >&2; exit 127`)
	opsProgram(h, "deploy", `: >"$HOME/deployed"`)
	output := doctorFinds(t, h, nil,
		"ok|agent out|codex-cli 1.2.3", "error|agent out|calciforge login out", "warn|agent out|http_proxy is set here",
		"ok|agent keyed|CODEX_API_KEY", "warn|agent keyed|its env sets HTTPS_PROXY", "error|agent unset|UNSET",
		"error|agent broken|node: not found", "error|agent absent|kimi is not installed", "error|agent absent|its cwd",
		"ok|agent plain|bin/deploy", "ok|agent other|bin/deploy")
	if _, err := os.Stat(h.Path("deployed")); err == nil || strings.Contains(output, "a-secret-value") || strings.Contains(output, "proxy-password") {
		t.Errorf("it ran an unknown program, or showed a secret: %s", output)
	}
}

func TestDoctorChecksFilesAndSavedChoices(t *testing.T) {
	t.Parallel()
	const first = "[[agents]]\nid = \"first\"\nkind = \"echo\"\n"
	h := opsHome(t, first+"[[agents]]\nid = \"second\"\nkind = \"echo\"\n")
	h.Ask("!switch second")
	if output := doctorFinds(t, h, nil, "ok|files|private", "ok|state|sound"); !strings.Contains(output, `"errors":0`) || !strings.Contains(output, `"warnings":0`) {
		t.Errorf("a healthy installation gave %s", output)
	}
	h.Configure(first + `
[[channels]]
kind = "telegram"
enabled = true
bot_token_file = "~/loose"
api_url = "` + faketelegram.Start(t).URL + `"
[proxy]
enabled = true
backend_type = "mock"
api_key = "an-inline-key"
backend_api_key_file = "missing"`)
	opsMust(t, os.Chmod(h.Write("loose", "no token at all"), 0o644))
	opsMust(t, os.Chmod(h.Path(initConfig), 0o640))
	doctorFinds(t, h, []string{"--no-network"},
		"warn|files|loose has mode 644", "warn|files|config.toml has mode 640", "warn|files|api_key is written", "error|config|missing",
		`warn|state|"second"`, "error|channel telegram|malformed", "warn|channel telegram|nobody is answered")
	h.Write(".config/calciforge/state/calciforge.db", strings.Repeat("rubbish ", 1000))
	doctorFinds(t, h, []string{"--no-network"}, "error|state|calciforge restore")
}

func TestDoctorAsksEachServiceUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	serve := func(status int, body string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(hangsUp.Close)
	plugin := func(webhook, token string) string {
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(token)))[:16]
		return serve(http.StatusOK, fmt.Sprintf(`{"plugin":"calciforge-channel","replyWebhook":"http://%s/hooks/reply","replyAuthTokenSha256":%q}`, webhook, hash))
	}
	telegram, models, port := faketelegram.Start(t), opsModelServer(t, "right-key", "small:latest"), daemon.FreePort(t)
	var config strings.Builder
	config.WriteString(telegram.Config())
	for id, url := range map[string]string{"revoked": serve(401, `{"error_code":401}`), "hooked": serve(200, `{"ok":true,"result":{"url":"https://a.example"}}`)} {
		fmt.Fprintf(&config, "[[channels]]\nid = %q\nkind = \"telegram\"\nenabled = true\nbot_token = \"1:token\"\napi_url = %q\n", id, url)
	}
	for id, url := range map[string]string{
		"sound": plugin("127.0.0.1:18797", "reply-token"), "astray": plugin("127.0.0.1:18798", "another"), "foreign": plugin("192.0.2.77:18797", "reply-token"),
		"bare": serve(404, ""), "page": serve(200, "<html>"), "locked": serve(401, ""), "failing": serve(503, ""),
	} {
		fmt.Fprintf(&config, "[[agents]]\nid = %q\nkind = \"openclaw-channel\"\nendpoint = %q\napi_key = \"claw-token\"\nreply_auth_token = \"reply-token\"\n", id, url)
	}
	for _, agent := range [][]any{
		{"good", models, "right-key", "small"}, {"twin", models, "wrong-key", "small"}, {"typo", models, "right-key", "smal"},
		{"down", hangsUp.URL, "right-key", "small"}, {"loop", fmt.Sprint("http://127.0.0.1:", port), "right-key", "small"},
	} {
		fmt.Fprintf(&config, "[[agents]]\nkind = \"openai-compat\"\nid = %q\nendpoint = %q\napi_key = %q\nmodel = %q\n", agent...)
	}
	h := opsHome(t, config.String()+fmt.Sprintf(`[proxy]
enabled = true
bind = "127.0.0.1:%d"
providers = [
  { id = "up", url = "%[2]s/v1", api_key = "right-key", models = ["a"] },
  { id = "stale", url = "%[2]s/v1", api_key = "wrong-key", models = ["b"] },
  { id = "down", url = %q, models = ["c"] },
]`, port, models, hangsUp.URL))

	opsExpect(t, h.Run("", "doctor", "--no-network"), 0)
	if calls.Load() != 0 || telegram.Calls("getMe") != 0 {
		t.Error("--no-network made a request")
	}
	doctorFinds(t, h, nil,
		"ok|channel telegram|@"+faketelegram.BotName, "error|channel revoked|refuses", "error|channel hooked|webhook",
		"ok|agent sound|replies come to", "error|agent astray|replyAuthToken differs", "error|agent astray|port 18797", "warn|agent foreign|not an address of this host",
		"error|agent bare|not loaded", "error|agent page|not loaded", "error|agent locked|refused the token", "error|agent failing|503",
		"ok|agent good|answers", "error|agent twin|refuses its key", "warn|agent twin|same endpoint", `warn|agent typo|"smal"`,
		"error|agent down|cannot be reached", "warn|agent loop|own gateway",
		`ok|gateway|"up" answers`, `error|gateway|"stale" refuses`, `error|gateway|"down" cannot be reached`)
	if telegram.Calls("getUpdates") != 0 {
		t.Error("it polled, which would take a daemon's messages")
	}
}
