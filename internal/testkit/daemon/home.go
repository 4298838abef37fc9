package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

// Patience bounds every wait. It is generous, since a busy machine must not fail a test.
const Patience = time.Minute

// Home is a user's account: a home directory and the whole environment.
type Home struct {
	T   testing.TB
	Dir string
	Env []string
}

// NewHome makes an account with config as its config file, or with none if that is "".
func NewHome(t testing.TB, config string) *Home {
	dir := t.TempDir()
	h := &Home{T: t, Dir: dir, Env: []string{"HOME=" + dir, "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}}
	if config != "" {
		h.Configure(config)
	}
	return h
}

// Path returns the path of a name inside the home directory.
func (h *Home) Path(name string) string { return filepath.Join(h.Dir, name) }

// State is the state directory.
func (h *Home) State() string { return h.Path(".config/calciforge/state") }

// Write puts a file in the home directory, and returns its path.
func (h *Home) Write(name, content string) string {
	h.T.Helper()
	path := h.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		h.T.Fatal(err)
	}
	return path
}

// Configure replaces the config file.
func (h *Home) Configure(config string) { h.Write(".config/calciforge/config.toml", config) }

// Command prepares calciforge with args. It is killed when the test ends.
func (h *Home) Command(args ...string) *exec.Cmd {
	binary := Binary(h.T)
	ctx, cancel := context.WithCancel(context.Background())
	h.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = h.Env, h.Dir, 10*time.Second
	return cmd
}

// Run runs calciforge to its end, with stdin as its input.
func (h *Home) Run(stdin string, args ...string) Result {
	h.T.Helper()
	return h.Start(stdin, args...).Wait()
}

// Ask returns the reply to `calciforge ask`, which must succeed.
func (h *Home) Ask(args ...string) string {
	h.T.Helper()
	result := h.Run("", append([]string{"ask"}, args...)...)
	if result.Status != 0 {
		h.T.Fatalf("ask %q: status %d\n%s%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

// Serve starts the daemon, and returns once it is ready.
func (h *Home) Serve(args ...string) *Process {
	h.T.Helper()
	p := h.Start("", append([]string{"serve"}, args...)...)
	p.AwaitLog("msg=ready")
	return p
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	check.Eventually(t, what, done)
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) int { return check.FreePort(t) }

// Mock is a client of the mock channel.
type Mock struct {
	Config string // its [[channels]] table
	URL    string
	client *http.Client
}

// NewMock chooses a port for a mock channel.
func NewMock(t testing.TB) *Mock {
	port, transport := FreePort(t), &http.Transport{MaxIdleConnsPerHost: 100}
	t.Cleanup(transport.CloseIdleConnections)
	return &Mock{
		Config: fmt.Sprintf("\n[[channels]]\nkind = \"mock\"\nenabled = true\ncontrol_port = %d\n", port),
		URL:    fmt.Sprintf("http://127.0.0.1:%d", port), client: &http.Client{Transport: transport, Timeout: Patience},
	}
}

// Await waits until the channel listens.
func (m *Mock) Await(t testing.TB) {
	t.Helper()
	Eventually(t, "the mock channel", func() bool {
		response, err := m.client.Get(m.URL + "/health")
		return err == nil && response.Body.Close() == nil
	})
}

// Send returns the response to a message. A status other than 200 is an error.
func (m *Mock) Send(sender, text string) (string, error) {
	body, err := json.Marshal(map[string]string{"sender": sender, "text": text})
	if err != nil {
		return "", err
	}
	response, err := m.client.Post(m.URL+"/send", "application/json", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var reply struct {
		Message string
		Data    struct{ Response string }
	}
	if err = json.NewDecoder(response.Body).Decode(&reply); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d: %s", response.StatusCode, reply.Message)
	}
	return reply.Data.Response, err
}
