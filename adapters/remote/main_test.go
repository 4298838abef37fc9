package remote_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	. "github.com/calciforge/calciforge/adapters/adaptertest" //nolint:revive // the tests' vocabulary
	"github.com/calciforge/calciforge/adapters/all"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/adapters/remote"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/shell"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

// TestMain lets this binary be the calciforge on the host.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "worker" {
		m.Run()
		return
	}
	dirs, err := config.UserDirs()
	if err == nil {
		err = remote.Machine{Dirs: dirs, Kinds: all.Kinds}.Serve(context.Background(), os.Stdin, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func kind(runtime *local.Runtime) adapters.Factory {
	kinds, _ := all.Kinds(runtime.Host)
	return func(cfg config.Agent, host *adapters.Host) adapters.Agent { return kinds[cfg.Kind](cfg, host) }
}

const header = "[[agents]]\nid = \"agent\"\nhost = \"owner@box.test\"\n"

// fakeSSH does as ssh and sshd do together: it hands the words after the destination to a shell
// in the account's home, with that account's environment, after the account's login script.
const fakeSSH = `#!/bin/sh
cd %s
echo "$$ $*" >>calls
while [ "$1" != -- ]; do shift; done
shift 2
. ./login
exec env -i HOME="$PWD" PATH=/usr/bin:/bin ANTHROPIC_API_KEY=key-of-the-host sh -c "$*"
`

// box is an account on another machine, with calciforge in ~/.local/bin.
type box struct {
	t    testing.TB
	home string
}

func newBox(t testing.TB) box {
	b, bin := box{t, t.TempDir()}, t.TempDir()
	self, err := os.Executable()
	Must(t, err)
	Must(t, os.WriteFile(filepath.Join(bin, "ssh"), fmt.Appendf(nil, fakeSSH, shell.Quote(b.home)), 0o700))
	Must(t, os.MkdirAll(b.path(".local/bin"), 0o700))
	Must(t, os.Symlink(self, b.path(".local/bin/calciforge")))
	b.write("login", "printf 'Welcome!\\nNo mail.'")
	t.Setenv("PATH", bin+":/usr/bin:/bin")
	return b
}

func (b box) path(name string) string { return filepath.Join(b.home, name) }

func (b box) write(name, content string) {
	Must(b.t, os.WriteFile(b.path(name), []byte(content), 0o700))
}

// calls has a line for each run of ssh: the worker's process id, and ssh's arguments.
func (b box) calls() []string {
	text, _ := os.ReadFile(b.path("calls"))
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// killWorker ends the latest worker with no warning.
func (b box) killWorker() {
	calls := b.calls()
	Must(b.t, syscall.Kill(number(b.t, calls[len(calls)-1], ""), syscall.SIGKILL))
}

func (b box) scripted(more string) *Bench {
	return NewBench(b.t, header+scripted.Config(b.t.TempDir())+more, kind)
}

// script is an agent that reads its prompt on stdin.
func (b box) script(text, more string) *Bench {
	b.write("agent", "#!/bin/sh\n"+text)
	return NewBench(b.t, header+"kind = \"artifact-cli\"\ncommand = \"~/agent\"\n"+more, kind)
}

// number reads what follows label.
func number(t testing.TB, text, label string) (n int) {
	t.Helper()
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Fatalf("no %s in %q", label, text)
	}
	return n
}
