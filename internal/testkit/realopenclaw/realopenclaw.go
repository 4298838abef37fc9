// Package realopenclaw runs the installed OpenClaw for tests, with the bridge plugin and a
// scripted model. It takes a gigabyte and many seconds to start, so let subtests share one.
package realopenclaw

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
	"github.com/calciforge/calciforge/openclaw/bridge"
)

const (
	// Token is both the gateway's token and the plugin's authToken.
	Token = "dummy-gateway-token"
	// ReplyToken is what the plugin sends with its replies.
	ReplyToken = "dummy-reply-token"

	startTimeout = 5 * time.Minute
)

// Object is a JSON object in OpenClaw's config.
type Object = map[string]any

// Gateway has the agents "main" and "codex", which ask before they run a command, and the
// models "fake/m1", their default, and "fake/m2".
type Gateway struct {
	URL       string
	ReplyPort int // where the plugin posts its replies, on 127.0.0.1
	Model     *fakemodel.Model
	StateDir  string

	t       testing.TB
	env     []string
	logPath string
	kill    func()
}

// Start returns a gateway that is ready, and ends with the test. Each of edits may change its config first.
func Start(t testing.TB, edits ...func(config Object)) *Gateway {
	t.Helper()
	return StartWith(t, nil, edits...)
}

// StartWith is Start with further variables in the gateway's environment.
func StartWith(t testing.TB, env []string, edits ...func(config Object)) *Gateway {
	t.Helper()
	model, port := fakemodel.Start(t), check.FreePort(t)
	home := realtools.NewHome(t, model.URL)
	g := &Gateway{
		URL: fmt.Sprintf("http://127.0.0.1:%d", port), ReplyPort: check.FreePort(t), Model: model,
		StateDir: filepath.Join(home.Dir, ".openclaw"), t: t, env: env, logPath: filepath.Join(home.Dir, "gateway.log"),
	}
	for _, entry := range home.Env { // without the vendors' keys, with which it would try their models
		if strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "PATH=") {
			g.env = append(g.env, entry)
		}
	}
	g.env = append(g.env, "OPENCLAW_STATE_DIR="+g.StateDir, "OPENCLAW_NO_RESPAWN=1", "OPENCLAW_NO_AUTO_UPDATE=1",
		"OPENCLAW_DISABLE_BONJOUR=1", "DO_NOT_TRACK=1")
	config := g.config(port)
	for _, edit := range edits {
		edit(config)
	}
	text, err := json.MarshalIndent(config, "", "  ")
	check.Must(t, err)
	check.Must(t, bridge.Write(filepath.Join(g.StateDir, "extensions", bridge.ID)))
	check.Must(t, os.WriteFile(filepath.Join(g.StateDir, "openclaw.json"), text, 0o600))
	t.Cleanup(func() {
		g.Kill()
		if log := g.Log(); t.Failed() {
			t.Logf("OpenClaw's log ends:\n%s", log[max(0, len(log)-6000):])
		}
	})
	g.Revive()
	return g
}

func (g *Gateway) config(port int) Object {
	model := func(id string) Object { return Object{"id": id, "name": id, "input": []string{"text", "image"}} }
	return Object{
		"gateway":   Object{"mode": "local", "port": port, "bind": "loopback", "auth": Object{"mode": "token", "token": Token}},
		"update":    Object{"checkOnStart": false},
		"telemetry": Object{"enabled": false},
		"discovery": Object{"mdns": Object{"mode": "off"}},
		"tools":     Object{"exec": Object{"mode": "ask"}},
		"models": Object{"catalogRefresh": Object{"enabled": false}, "providers": Object{"fake": Object{
			"baseUrl": g.Model.URL + "/v1", "apiKey": realtools.Key, "api": "openai-completions",
			"models": []Object{model("m1"), model("m2")},
		}}},
		"agents": Object{
			"defaults":  Object{"model": Object{"primary": "fake/m1"}, "heartbeat": Object{"every": "0m"}},
			"ownership": "explicit",
			"entries":   Object{"main": Object{"workspace": g.Workspace("main")}, "codex": Object{"workspace": g.Workspace("codex")}},
		},
		"plugins": Object{"entries": Object{bridge.ID: Object{"enabled": true, "config": Object{
			"authToken": Token, "replyAuthToken": ReplyToken,
			"replyWebhook": fmt.Sprintf("http://127.0.0.1:%d/hooks/reply", g.ReplyPort),
		}}}},
	}
}

// Workspace is the directory in which an agent works.
func (g *Gateway) Workspace(agent string) string { return filepath.Join(g.StateDir, "work-"+agent) }

// Put makes a file in an agent's workspace, which the model sends with a line "MEDIA:./name".
func (g *Gateway) Put(t testing.TB, agent, name string, content []byte) {
	t.Helper()
	check.Must(t, os.MkdirAll(g.Workspace(agent), 0o700))
	check.Must(t, os.WriteFile(filepath.Join(g.Workspace(agent), name), content, 0o600))
}

// Command prepares an openclaw command that works on this gateway.
func (g *Gateway) Command(args ...string) *exec.Cmd {
	command := exec.Command(realtools.Path(g.t, "openclaw"), args...)
	command.Env, command.Dir = g.env, g.StateDir
	return command
}

// Log is all that the gateway has printed.
func (g *Gateway) Log() string {
	log, _ := os.ReadFile(g.logPath)
	return string(log)
}

// Kill ends the gateway as a crash would.
func (g *Gateway) Kill() {
	if g.kill != nil {
		g.kill()
		g.kill = nil
	}
}

// Revive starts the gateway again after Kill, and waits until it is ready.
func (g *Gateway) Revive() {
	g.t.Helper()
	log, err := os.OpenFile(g.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check.Must(g.t, err)
	defer log.Close()
	command := g.Command("gateway", "run")
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	check.Must(g.t, command.Start())
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(exited)
	}()
	g.kill = func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		<-exited
	}
	for deadline := time.After(startTimeout); !g.isReady(); {
		select {
		case <-exited:
			g.t.Fatalf("OpenClaw ended before it was ready:\n%s", g.Log())
		case <-deadline:
			g.t.Fatalf("OpenClaw is still not ready:\n%s", g.Log())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (g *Gateway) isReady() bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	response, err := client.Get(g.URL + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var health struct{ Ready bool }
	return json.NewDecoder(response.Body).Decode(&health) == nil && health.Ready
}

// PNG is a small picture that OpenClaw can decode.
func PNG(t testing.TB) []byte {
	var encoded bytes.Buffer
	check.Must(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 64, 48))))
	return encoded.Bytes()
}
