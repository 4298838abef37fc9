//go:build real

package adaptertest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters/remote"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realssh"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

func (r Real) config() string {
	if !r.OverSSH {
		return r.Config
	}
	self, _ := os.Executable()
	return strings.Replace(r.Config, "[[agents]]\n", fmt.Sprintf("[[agents]]\nhost = \"owner@box.test\"\nhost_command = %q\n", self), 1)
}

func (r Real) startOverSSH(t *testing.T) RealBench {
	model := fakemodel.Start(t)
	home := realtools.NewHome(t, model.URL)
	serveHome(t, &home)
	home.Enter(t)
	b := RealBench{Bench: NewBench(t, r.config(), r.Kind), Model: model, Home: home}
	ours, err := remote.Workspaces(b.Host.Dirs)
	Must(t, err)
	b.workspaces = filepath.Join(home.Dir, ".local/share/calciforge/workspaces", ours)
	return b
}

// serveHome moves home behind an sshd. Its Env becomes that of this side, which has ssh, and
// neither the agents' programs nor their keys.
func serveHome(t *testing.T, home *realtools.Home) {
	server := realssh.Start(t, realssh.Options{Home: home.Dir, Env: home.Env})
	home.Env = []string{"HOME=" + t.TempDir(), "PATH=" + realssh.Client(t, server) + ":/usr/bin:/bin", "CALCIFORGE_TEST_TOOLS=" + realtools.Dir()}
}

// there makes a turn's directory where the agent sees it, and returns that path.
func (b RealBench) there(dir string) string {
	if b.workspaces != "" {
		dir = b.workspaces + strings.TrimPrefix(dir, b.Host.Dirs.Workspaces())
		Must(b.t, os.MkdirAll(dir, 0o700))
	}
	return dir
}

// isPlumbing tells the processes between the test and an agent from the agent's own.
func isPlumbing(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	args := strings.Split(commandLine(pid), "\x00")
	return strings.HasPrefix(string(name), "ssh") || string(name) == "unshare\n" || args[0] == "calciforge-keeper" || slices.Contains(args, "worker")
}
