package supervisor_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/fakeclaw"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

const (
	token  = "dummy-gateway-token"
	hasKey = "ANTHROPIC_API_KEY=dummy-key"
	owner  = "Authorization: Bearer " + token
)

type bench struct {
	*supervisor.Supervisor
	t          testing.TB
	addr, near string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func options(t testing.TB, environ ...string) supervisor.Options {
	free := open(t)
	must(t, free.Close())
	return supervisor.Options{Command: fakeclaw.Command(t), Runtime: reconcile.Runtime{
		Dir: t.TempDir(), GatewayPort: free.Addr().(*net.TCPAddr).Port, Log: slog.New(slog.DiscardHandler),
		Environ: append([]string{reconcile.EnvToken + "=" + token, "GORACE=atexit_sleep_ms=0"}, environ...),
	}}
}

func start(t testing.TB, options supervisor.Options) *bench {
	listener, near := open(t), open(t)
	b := &bench{Supervisor: supervisor.New(options), t: t, addr: listener.Addr().String(), near: near.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- b.Run(ctx, listener, near) }()
	t.Cleanup(func() {
		client.CloseIdleConnections()
		cancel()
		must(t, <-done)
	})
	return b
}

var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends a request such as "POST /path form", with headers such as "Name: value".
func (b *bench) ask(line string, headers ...string) answer {
	b.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], "http://"+b.addr+parts[1], strings.NewReader(parts[2]))
	must(b.t, err)
	request.Header = header(append(headers, "Content-Type: application/x-www-form-urlencoded")...)
	response, err := client.Do(request)
	must(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(b.t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}

func header(lines ...string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Set(name, value)
	}
	return header
}

func (b *bench) expect(status int, text, line string, headers ...string) answer {
	b.t.Helper()
	got := b.ask(line, headers...)
	if got.status != status || !strings.Contains(got.body, text) {
		b.t.Errorf("%s %q: got %d %.400s, want %d %s", line, headers, got.status, got.body, status, text)
	}
	return got
}

// reach waits until the request gets through, and returns what the gateway saw.
func (b *bench) reach(line string, headers ...string) (seen fakeclaw.Seen) {
	b.t.Helper()
	eventually(b.t, "an answer to "+line, func() bool {
		got := b.ask(line, headers...)
		return got.status == http.StatusOK && json.Unmarshal([]byte(got.body), &seen) == nil
	})
	return seen
}

func (b *bench) awaitHealth(text string) {
	b.t.Helper()
	eventually(b.t, "health with "+text, func() bool { return strings.Contains(b.ask("GET /__ci_health").body, text) })
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func put(t testing.TB, dir, name, content string) {
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}
