package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakehub"
)

func TestSuperviseTakesTheHandoutAndReportsAFailedStart(t *testing.T) {
	t.Parallel()
	var reports daemon.Output
	sentry := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		envelope, _ := io.ReadAll(r.Body)
		_, _ = reports.Write(envelope)
	}))
	defer sentry.Close()
	hub, h, port := fakehub.Start(t), daemon.NewHome(t, ""), daemon.FreePort(t)
	hub.Hand(fakehub.Handout{Status: http.StatusOK, Body: "GROQ_API_KEY=dummy-key", ManagedKeys: "GROQ_API_KEY"})
	h.Env = append(h.Env, "OPENCLAW_COMMAND="+h.Path("missing"), "OPENCLAW_DATA_DIR="+h.Path("claw"), fmt.Sprint("SETUP_PORT=", port),
		"HUB_URL="+hub.URL, "HUB_MCP_API_KEY="+fakehub.Key, "SENTRY_DSN="+strings.Replace(sentry.URL, "//", "//key@", 1)+"/1")
	defer h.Start("", "openclaw", "supervise").Stop()

	daemon.Eventually(t, "a report", func() bool { return strings.Contains(reports.String(), "OpenClaw is not installed") })
	if !strings.Contains(reports.String(), "~/missing") || strings.Contains(reports.String(), h.Dir) {
		t.Errorf("the home directory was not hidden: %s", reports.String())
	}
	if config, _ := os.ReadFile(h.Path("claw/openclaw.json")); !strings.Contains(string(config), "${GROQ_API_KEY}") || !strings.Contains(string(config), hub.URL+"/api/mcp") {
		t.Errorf("the Hub is missing from %s", config)
	}
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/__ci_telemetry/config", port))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if status, _ := io.ReadAll(response.Body); !strings.Contains(string(status), `"enabled":true`) {
		t.Errorf("the status is %s", status)
	}
}
