//go:build real

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/shell"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/fakeservices"
	"github.com/calciforge/calciforge/internal/testkit/realssh"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

const (
	installInboundToken = `inbound'$(id)"\token`
	installReplyToken   = "dummy-reply-token"
	installSpec         = "name=openclaw-codex,adapter=openclaw-channel,host=root@openclaw.test,endpoint=http://openclaw.test:18789," +
		"auth_token=" + installInboundToken + ",reply_webhook=http://calciforge.test:18797/hooks/reply,reply_auth_token=" + installReplyToken

	installOpenClawConfig = `// The operator's own notes.
{
  gateway: {mode: "local", port: 18789, bind: "loopback", auth: {mode: "token", token: "dummy-gateway-token"}},
  update: {checkOnStart: false}, telemetry: {enabled: false}, discovery: {mdns: {mode: "off"}},
  models: {catalogRefresh: {enabled: false}, providers: {fake: {
    baseUrl: "%s/v1", apiKey: "dummy-model-key", api: "openai-completions", models: [{id: "m1", name: "m1"}],
  }}},
  agents: {defaults: {model: {primary: "fake/m1"}, heartbeat: {every: "0m"}}},
}
`
	installOpenClawUnit = `[Service]
Environment="PATH=%s" OPENCLAW_NO_RESPAWN=1 OPENCLAW_NO_AUTO_UPDATE=1 OPENCLAW_DISABLE_BONJOUR=1 DO_NOT_TRACK=1
ExecStart=openclaw gateway run
`
	installHubConfig = `# Mine.
[[identities]]
id = "owner"
aliases = [{ channel = "mock", id = "7" }]

[[agents]]
id = "echo"
kind = "echo"

[[routing]]
identity = "owner"
default_agent = "echo"
allowed_agents = ["echo"] # for now

[[channels]]
kind = "mock"
enabled = true
control_port = 9090
`
)

// installHost is a machine in a network namespace of its own.
type installHost struct {
	*daemon.Home
	server   *realssh.Server
	services *fakeservices.Manager
}

func newInstallHost(t *testing.T, network *realssh.Network, user, name, path string) *installHost {
	h := &installHost{Home: daemon.NewHome(t, ""), services: fakeservices.New(t)}
	h.server = realssh.Start(t, realssh.Options{
		User: user, Name: name, Home: h.Dir, Network: network,
		Env: []string{"PATH=" + h.services.Bin + ":" + path, "DO_NOT_TRACK=1", "OPENCLAW_NO_AUTO_UPDATE=1"},
	})
	t.Cleanup(func() {
		if log := h.services.Read("openclaw-gateway.service.log") + h.services.Read("calciforge.service.log"); t.Failed() {
			t.Logf("the service on %s wrote:\n%s", name, log[max(0, len(log)-4000):])
		}
	})
	return h
}

func (h *installHost) ssh(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command(filepath.Join(realssh.Client(t, h.server), "ssh"), h.server.Target, script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// installOwnData is what running daemons write for themselves: logs, databases, locks and sessions.
var installOwnData = regexp.MustCompile(`(?m)^/(\.openclaw/(agents|cache|config-journal|logs|state|tmp|workspace|plugin-skills|media|openclaw\.json\.last-good)|\.cache|\.npm|\.config/calciforge/state)\b.*\n`)

func (h *installHost) snapshot(t *testing.T) string {
	return installOwnData.ReplaceAllString(fakeservices.Snapshot(t, h.Dir), "") + h.services.State()
}

func TestRealInstallAcrossTwoHosts(t *testing.T) {
	t.Parallel()
	network := realssh.NewNetwork(t)
	listener, err := net.Listen("tcp", network.Address+":0")
	if err != nil {
		t.Fatal(err)
	}
	model := &http.Server{Handler: &fakemodel.Model{}}
	go func() { _ = model.Serve(listener) }()
	t.Cleanup(func() { _ = model.Close() })

	path := filepath.Dir(realtools.Path(t, "openclaw")) + ":" + filepath.Dir(realtools.Path(t, "node")) + ":/usr/bin:/bin"
	hub, claw := newInstallHost(t, network, "calciforge", "calciforge.test", "/usr/bin:/bin"), newInstallHost(t, network, "root", "openclaw.test", path)
	clawConfig := fmt.Sprintf(installOpenClawConfig, "http://"+listener.Addr().String())
	claw.Write(".openclaw/openclaw.json", clawConfig)
	claw.Write(".config/systemd/user/openclaw-gateway.service", fmt.Sprintf(installOpenClawUnit, path))
	awaitOpenClaw := func() {
		claw.ssh(t, `for try in $(seq 300); do curl -s http://127.0.0.1:18789/readyz | grep -q '"ready":true' && exit; sleep 1; done; exit 1`)
	}
	claw.ssh(t, "systemctl --user restart openclaw-gateway.service")
	laptop := daemon.NewHome(t, "")
	laptop.Env = append(laptop.Env, "PATH="+realssh.Client(t, hub.server, claw.server)+":/usr/bin:/bin")
	spec := installSpec + ",openclaw_agent_id=nobody"
	run := func(command string, status int, want string, flags ...string) {
		t.Helper()
		process := laptop.Command(append([]string{command, "--calciforge-host", "calciforge@calciforge.test", "--claw", spec}, flags...)...)
		output, _ := process.CombinedOutput()
		if text := string(output); process.ProcessState.ExitCode() != status || !strings.Contains(text, want) ||
			strings.Contains(text, installInboundToken) || strings.Contains(text, installReplyToken) || strings.Contains(text, "dummy-gateway-token") {
			t.Fatalf("%s %s: want status %d, %q and no token; got %v\n%s", command, flags, status, want, process.ProcessState, output)
		}
	}
	awaitOpenClaw()
	snapshot := func() string { return hub.snapshot(t) + "\n" + claw.snapshot(t) }
	leavesAllAsItWas := func(act func()) {
		t.Helper()
		before := snapshot()
		if act(); snapshot() != before {
			t.Errorf("the hosts were:\n%s\nand are now:\n%s", before, snapshot())
		}
	}

	leavesAllAsItWas(func() { run("install", 0, `+gateway.bind = "lan"`, "--dry-run") })
	if logins := strings.Count(hub.server.Log(), "Accepted publickey"); logins != 1 {
		t.Errorf("one run logged in %d times", logins)
	}

	// OpenClaw itself refuses the config.
	claw.Write(".openclaw/openclaw.json", strings.Replace(clawConfig, "update:", "bogus: 1, update:", 1))
	leavesAllAsItWas(func() { run("install", 1, "bogus") })
	claw.Write(".openclaw/openclaw.json", clawConfig)

	claw.services.FailNext("restart")
	leavesAllAsItWas(func() { run("install", 1, "could not restart") })

	// The last step fails, on a Calciforge host that had nothing: OpenClaw has no such agent.
	leavesAllAsItWas(func() { run("install", 1, `no agent "nobody"`, "--timeout=5m") })
	spec = installSpec

	hub.Configure(installHubConfig)
	original := snapshot()
	run("install", 0, "ok openclaw-codex\n", "--skip-backup", "--timeout=5m")
	chat := func(text string) string {
		return hub.ssh(t, shell.Quote("curl", "-sS", "-H", "Content-Type: application/json", "-d", `{"sender":"7","text":"`+text+`"}`, "http://127.0.0.1:9090/send"))
	}
	chat("!switch openclaw-codex")
	if reply := chat("SAY{across the hosts}"); !strings.Contains(reply, `"across the hosts"`) {
		t.Errorf("the chat got %s", reply)
	}
	unit := hub.Path(".config/systemd/user/calciforge.service")
	verify := exec.Command("systemd-analyze", "--user", "verify", unit)
	verify.Env = []string{"HOME=" + laptop.Dir, "XDG_RUNTIME_DIR=" + t.TempDir()}
	if output, err := verify.CombinedOutput(); err != nil || strings.Contains(string(output), "calciforge.service") {
		t.Errorf("systemd-analyze: %v\n%s", err, output)
	}

	pids := func() string {
		return hub.services.Read("calciforge.service.pid") + claw.services.Read("openclaw-gateway.service.pid")
	}
	before := pids()
	if leavesAllAsItWas(func() { run("install", 0, "ok openclaw-codex (unchanged)") }); pids() != before {
		t.Error("a second run restarted a service")
	}

	run("uninstall", 0, "ok openclaw-codex\n", "--skip-backup", "--timeout=5m")
	if err := os.Remove(filepath.Join(hub.services.Bin, "linger")); err != nil || snapshot() != original {
		t.Errorf("the hosts were:\n%s\nand are now (%v):\n%s", original, err, snapshot())
	}
}
