package companion

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/fakehub"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

const wakeSecret = "dummy-wake-secret"

// Settings that are written and never dialled.
var (
	withMemory = []string{"CI_SERVER_URL=http://memory.test", "CI_SERVER_TOKEN=dummy-memory-key"}
	withTools  = []string{"HUB_MCP_URL=http://hub.test", "HUB_MCP_API_KEY=" + fakehub.Key}
	withWake   = []string{"HUB_WAKE_SECRET=" + wakeSecret}
)

func withClouds(suffixes ...string) (environ []string) {
	for _, cloud := range clouds {
		environ = append(environ, cloud.prefix+"API_KEY=dummy-cloud-key")
		for _, suffix := range suffixes {
			environ = append(environ, cloud.prefix+suffix)
		}
	}
	return environ
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRuntime(t testing.TB, environ ...string) reconcile.Runtime {
	return reconcile.Runtime{Dir: t.TempDir(), Environ: environ, GatewayPort: 18790, Steps: Steps(), Log: slog.New(slog.DiscardHandler)}
}

func put(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// reconciled runs the reconciler with environ, and returns the config, on which it must have settled.
func reconciled(t testing.TB, runtime reconcile.Runtime, environ ...string) string {
	t.Helper()
	runtime.Environ = environ
	_, err := runtime.Run(t.Context())
	must(t, err)
	if changed, err := runtime.Run(t.Context()); changed || err != nil {
		t.Fatalf("a second run: changed %v, %v", changed, err)
	}
	return read(runtime.ConfigPath())
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

// supervise runs command as OpenClaw until the test ends.
func supervise(t testing.TB, command string, runtime reconcile.Runtime) *supervisor.Supervisor {
	listener, free := listen(t), listen(t)
	must(t, free.Close())
	runtime.GatewayPort = free.Addr().(*net.TCPAddr).Port
	runtime.Environ = append(runtime.Environ, "HUB_BOOTSTRAP_RETRY_INTERVAL=1", "GORACE=atexit_sleep_ms=0")
	s := supervisor.New(supervisor.Options{Runtime: runtime, Command: command, Addr: listener.Addr().String(), Boot: Boot})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx, listener, nil) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-done)
	})
	return s
}

func post(t testing.TB, s *supervisor.Supervisor, path, token, body string) int {
	return send(t, s, http.MethodPost, path, token, body)
}

// send returns the status, or 0 if no answer came.
func send(t testing.TB, s *supervisor.Supervisor, method, path, token, body string) int {
	request, err := http.NewRequest(method, "http://"+s.Addr+path, strings.NewReader(body))
	must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := hubClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func isPending(runtime reconcile.Runtime) bool {
	_, err := os.Stat(filepath.Join(runtime.Dir, pendingFile))
	return err == nil
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
