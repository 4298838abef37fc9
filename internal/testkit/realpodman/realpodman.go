// Package realpodman runs a podman service of the test's own, with its own storage and socket.
// It can read the images that .ci/container-base made.
package realpodman

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// Base has all that the Dockerfile would download, but for uv and Homebrew.
const Base = "localhost/openclaw-downloads"

const storageConfig = `[storage]
driver = "overlay"
graphroot = "%[1]s/store"
runroot = "%[1]s/run"
[storage.options]
additionalimagestores = [%[2]q]
`

// Engine is a running service.
type Engine struct {
	Host string // for DOCKER_HOST

	program, dir string
}

// Start returns a service that ends with the test, as do its containers.
func Start(t testing.TB) *Engine {
	t.Helper()
	dir, err := os.MkdirTemp("", "podman-") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	e := &Engine{Host: "unix://" + dir + "/api.sock", program: realtools.Path(t, "podman"), dir: dir}
	cache := filepath.Join(realtools.Dir(), "containers")
	settings, err := os.ReadFile(filepath.Join(cache, "containers.conf"))
	if err != nil {
		t.Fatalf("%v: run .ci/test-real as root, which makes the base image", err)
	}
	for name, content := range map[string]string{
		"storage.conf":    fmt.Sprintf(storageConfig, dir, filepath.Join(cache, "store")),
		"containers.conf": fmt.Sprintf("%stmp_dir = %q\n[network]\nnetwork_config_dir = %q\n", settings, dir+"/tmp", dir+"/networks"),
		"registries.conf": "",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	service := e.command("system", "service", "--time=0", e.Host)
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = e.command("rm", "--all", "--force", "--time=0").Run()
		_ = e.command("volume", "rm", "--all", "--force").Run()
		_ = service.Process.Kill()
		_ = service.Wait()
		e.endMonitors()
		_ = syscall.Unmount(dir+"/store/overlay", 0)
		_ = os.RemoveAll(dir)
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("unix", dir+"/api.sock"); err == nil {
			_ = conn.Close()
			return e
		} else if time.Now().After(deadline) {
			t.Fatalf("podman does not answer: %v", err)
		}
	}
}

// endMonitors ends the conmon that this service leaves for five minutes after each exec.
func (e *Engine) endMonitors() {
	commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commandLines {
		line, _ := os.ReadFile(path)
		program, args, _ := strings.Cut(string(line), "\x00")
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && filepath.Base(program) == "conmon" && strings.Contains(args, e.dir+"/") {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (e *Engine) command(args ...string) *exec.Cmd {
	command := exec.Command(e.program, args...)
	command.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + e.dir, "CONTAINERS_CONF=" + e.dir + "/containers.conf",
		"CONTAINERS_STORAGE_CONF=" + e.dir + "/storage.conf", "CONTAINERS_REGISTRIES_CONF=" + e.dir + "/registries.conf",
	}
	return command
}

// Run returns the output of a podman command, which must succeed.
func (e *Engine) Run(t testing.TB, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := e.command(args...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("podman %q: %v\n%s%s", args, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}
