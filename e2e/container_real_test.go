//go:build real

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/realpodman"
)

const (
	containerName     = "calciforge-claw"
	containerPatience = 8 * time.Minute
	// No registry can be reached, so the project's Dockerfile is built on a local base.
	containerBuildArgs = `build_args = { BASE_IMAGE = "` + realpodman.Base + `", UV_VERSION = "", HOMEBREW_REPOSITORY = "" }` + "\n"
	containerConfig    = `
[[identities]]
id = "owner"
aliases = [{ channel = "telegram", id = 7 }]
[[routing]]
identity = "owner"
default_agent = "claw"
[proxy]
enabled = true
bind = "127.0.0.1:0"
[[proxy.providers]]
id = "fake"
url = "%s/v1"
api_key = "dummy-upstream-key"
models = ["sonnet"]
%s
[[agents]]
id = "claw"
kind = "openclaw-container"
model = "sonnet"
`
)

type containerScene struct {
	*daemon.Home
	podman *realpodman.Engine
	model  *fakemodel.Model
	owner  *faketelegram.Person
	config string
	served *daemon.Process
}

// openclaw runs `calciforge openclaw`, which must end with status and print each of wanted.
func (s *containerScene) openclaw(t *testing.T, status int, args []string, wanted ...string) string {
	t.Helper()
	command := s.Command(append([]string{"openclaw"}, args...)...)
	output, _ := command.CombinedOutput() // the status is checked
	for _, text := range append(wanted, "") {
		if command.ProcessState.ExitCode() != status || !strings.Contains(string(output), text) {
			t.Fatalf("%q: got %v, want %d with %q:\n%s", args, command.ProcessState, status, text, output)
		}
	}
	return string(output)
}

func (s *containerScene) shell(t *testing.T, status int, script string, wanted ...string) string {
	t.Helper()
	return s.openclaw(t, status, []string{"exec", "sh", "-c", script}, wanted...)
}

func (s *containerScene) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(containerPatience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(s.served.Stderr.String(), "OpenClaw cannot start") {
			t.Fatalf("timed out waiting for %s; the chat shows %+v", what, s.owner.Shown())
		}
	}
}

func (s *containerScene) awaitChat(t *testing.T, text string) (found faketelegram.Message) {
	t.Helper()
	s.await(t, text, func() bool {
		for _, found = range s.owner.Shown() {
			if strings.Contains(found.Text, text) || found.File != nil && found.File.Name == text {
				return true
			}
		}
		return false
	})
	return found
}

func (s *containerScene) inspect(t *testing.T, format string) string {
	return s.podman.Run(t, "inspect", "--format", format, containerName)
}

func TestRealContainer(t *testing.T) {
	t.Parallel()
	telegram := faketelegram.Start(t)
	s := &containerScene{podman: realpodman.Start(t), model: fakemodel.Start(t), owner: telegram.Private(7)}
	s.config = fmt.Sprintf(containerConfig, s.model.URL, telegram.Config())
	s.Home = daemon.NewHome(t, s.config+containerBuildArgs)
	s.Env = append(s.Env, "DOCKER_HOST="+s.podman.Host)
	s.served = s.Serve()
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a message waits for the build and brings back text and a file", s.firstMessage},
		{"the container is confined and has its tools", s.confinement},
		{"a turn outlives our restart in the same container", s.adoption},
		{"a killed container heals", s.healing},
		{"egress fills in a secret that the container never holds", s.egress},
		{"a new config and image keep the data", s.recreation},
		{"a failed upgrade goes back", s.rollback},
		{"a port in use and a full disk are named", s.faults},
	} {
		if !t.Run(step.name, step.run) {
			logs, _ := s.Command("openclaw", "logs", "-n", "60").CombinedOutput()
			t.Fatalf("the container wrote:\n%s", logs)
		}
	}
}

func (s *containerScene) firstMessage(t *testing.T) {
	s.owner.Say("RUN{echo made inside > note.txt} SAY{Here it is\nMEDIA:./note.txt}")
	s.awaitChat(t, "Your message will run when it is ready")
	s.awaitChat(t, "Here it is")
	if file := s.awaitChat(t, "note.txt").File; file == nil || string(file.Data) != "made inside\n" {
		t.Errorf("got %+v", file)
	}
	if request := s.model.Requests()[0]; request.Model != "sonnet" || request.Header.Get("Authorization") != "Bearer dummy-upstream-key" {
		t.Errorf("the model got %q with %v", request.Model, request.Header)
	}
}

func (s *containerScene) confinement(t *testing.T) {
	s.openclaw(t, 0, []string{"status"}, "calciforge-claw, running", "gateway    running", "http://127.0.0.1:")
	s.openclaw(t, 0, []string{"logs"}, "the supervisor is listening")
	s.shell(t, 0, `echo "$(id -un) $HOME"; cat /proc/self/status`, "node /data", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
	if got := s.inspect(t, `{{.HostConfig.Memory}} {{.HostConfig.PidsLimit}} {{.HostConfig.NetworkMode}} {{.HostConfig.PortBindings}}`); !strings.HasPrefix(got, "4294967296 1024 bridge map[18789/tcp:[{127.0.0.1 ") {
		t.Errorf("got %s", got)
	}
	s.shell(t, 1, "grep -rs dummy-upstream-key /proc/[0-9]*/environ /data/.openclaw/.env /data/.openclaw/openclaw.json | grep -v grep")
	s.shell(t, 0, `for path in v1/models hooks/reply metrics control/local/current; do curl -so /dev/null -w '%{http_code} ' 127.0.0.1:18791/$path; done`, "401 401 404 404")
	s.shell(t, 1, "apt-get install jq", "brew install")
	s.shell(t, 0, `python -c 'import httpx, pytest' && python3 -m venv /tmp/venv && pip --version && python3 -m site --user-base && npm prefix -g && ! ls /usr/lib/python3*/EXTERNALLY-MANAGED`,
		"/data/.local", "/data/.npm-global")
	s.shell(t, 0, `chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom 'data:text/html,<script>document.write(6*7)</script>' 2>/dev/null`, "42")
	if got := s.Run("piped", "openclaw", "exec", "sh", "-c", "cat; echo warned >&2; exit 3"); got != (daemon.Result{Stdout: "piped", Stderr: "warned\n", Status: 3}) {
		t.Errorf("got %+v", got)
	}
	s.podman.Run(t, "healthcheck", "run", containerName)

	// Beside it, with stand-ins for Homebrew and the gateway: the one is seeded, and systemctl ends the other.
	const script = `mkdir .openclaw; until ls /home/linuxbrew/.linuxbrew 2>/dev/null; do sleep 0.1; done
		sleep 60 & echo $! > .openclaw/gateway.pid; systemctl --user restart openclaw-gateway.service; wait $!; echo $?`
	seed := s.Path("seed")
	if err := os.MkdirAll(seed+"/bin", 0o755); err != nil {
		t.Fatal(err)
	}
	if got := s.podman.Run(t, "run", "--rm", "--network=none", "--volume="+seed+":/opt/linuxbrew-seed:ro", s.inspect(t, "{{.Image}}"), "timeout", "60", "sh", "-c", script); got != "bin\n143" {
		t.Errorf("got %q", got)
	}

	t.Logf("the supervisor holds\n%s", s.shell(t, 0, "grep -i rss /proc/$(pgrep -x calciforge)/status"))
}

func (s *containerScene) adoption(t *testing.T) {
	before := s.inspect(t, "{{.Id}} {{.State.StartedAt}}")
	s.owner.Say("RUN{touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.2; done} SAY{Done after the restart}")
	s.shell(t, 0, "timeout 300 sh -c 'until [ -e /tmp/began ]; do sleep 0.2; done'")
	s.served.Kill()
	s.shell(t, 0, "touch /tmp/go")
	s.served = s.Serve()
	s.awaitChat(t, "Done after the restart")
	if all := s.podman.Run(t, "ps", "--all", "--format", "{{.Names}}"); all != containerName || s.inspect(t, "{{.Id}} {{.State.StartedAt}}") != before {
		t.Errorf("the containers are now %q", all)
	}
}

func (s *containerScene) healing(t *testing.T) {
	s.podman.Run(t, "kill", containerName)
	s.await(t, "it to come back unasked", func() bool { return strings.Count(s.served.Stderr.String(), "OpenClaw is ready") == 2 })
	s.owner.Say("SAY{Healed}")
	s.awaitChat(t, "Healed")
}

func (s *containerScene) recreation(t *testing.T) {
	before := strings.Fields(s.inspect(t, "{{.Id}} {{.Image}}"))
	s.config += "env = { GREETING = \"hello\" }\n"
	s.Configure(s.config + s.derivedImage(t, "next", "ENV GENERATION=2"))
	s.openclaw(t, 0, []string{"upgrade"}, "moving to a new image", "running")
	s.shell(t, 0, "echo $GREETING $GENERATION; cat /data/.openclaw/workspace/note.txt", "hello 2", "made inside")

	s.owner.Say("again") // the daemon still has the old config, and must not go back to it
	s.awaitChat(t, "again")
	if last := s.model.Requests(); last[len(last)-1].Prior == 0 {
		t.Error("the conversation was lost")
	}
	if after := strings.Fields(s.inspect(t, "{{.Id}} {{.Image}}")); after[0] == before[0] || after[1] == before[1] {
		t.Errorf("it was %v, and is %v", before, after)
	}
}

// derivedImage adds a line to the container's image, and returns the key that names the result.
func (s *containerScene) derivedImage(t *testing.T, name, line string) string {
	file := s.Write(name+"/Dockerfile", "FROM "+s.inspect(t, "{{.Image}}")+"\n"+line+"\n")
	s.podman.Run(t, "build", "--format=docker", "--pull-never", "--tag", "localhost/"+name, filepath.Dir(file))
	return "image = \"localhost/" + name + "\"\n"
}

func (s *containerScene) rollback(t *testing.T) {
	before := s.inspect(t, "{{.Image}}")
	s.Configure(s.config + s.derivedImage(t, "broken", `CMD rm -rf /data/.openclaw; touch /data/litter; echo cannot migrate; exit 1`))
	s.openclaw(t, 1, []string{"upgrade"}, "the old image and data are back", "cannot migrate")
	s.shell(t, 0, "! test -e /data/litter && cat /data/.openclaw/workspace/note.txt", "made inside")
	s.openclaw(t, 0, []string{"up"}, "keeps its old image", "the last upgrade failed")
	if after := s.inspect(t, "{{.Image}}"); after != before {
		t.Errorf("the image was %s, and is %s", before, after)
	}
	s.owner.Say("SAY{Still here}")
	s.awaitChat(t, "Still here")

	s.openclaw(t, 0, []string{"down"})
	s.openclaw(t, 0, []string{"status"}, "absent")
	if volumes := s.podman.Run(t, "volume", "ls", "--quiet"); len(strings.Fields(volumes)) != 2 || !strings.Contains(volumes, containerName+"-data") {
		t.Errorf("the volumes are %q", volumes)
	}
}

func (s *containerScene) faults(t *testing.T) {
	s.served.Stop()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	s.Configure(s.config + containerBuildArgs + fmt.Sprintf("container_name = \"busy\"\nport = %d\n", taken.Addr().(*net.TCPAddr).Port))
	s.openclaw(t, 1, []string{"up"}, "port is in use")

	s.podman.Run(t, "volume", "create", "--opt=type=tmpfs", "--opt=device=tmpfs", "--opt=o=nr_blocks=1,uid=1000,gid=1000", "full-data")
	s.Configure(s.config + containerBuildArgs + "container_name = \"full\"\n")
	s.openclaw(t, 1, []string{"up"}, "the disk is full")
}
