//go:build real

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/realssh"
)

// farScene is a scene whose agent alpha runs in another account, behind a real sshd.
type farScene struct {
	*scene
	far    *daemon.Home
	server *realssh.Server
}

func newFarScene(t *testing.T) farScene {
	s := farScene{scene: &scene{T: t, telegram: faketelegram.Start(t), agentDir: t.TempDir()}, far: daemon.NewHome(t, "")}
	s.far.Write(".local/bin/calciforge", "#!/bin/sh\nexec "+daemon.Binary(t)+` "$@"`+"\n")
	if err := os.Chmod(s.far.Path(".local/bin/calciforge"), 0o700); err != nil {
		t.Fatal(err)
	}
	s.server = realssh.Start(t, realssh.Options{Home: s.far.Dir, Env: []string{"PATH=/usr/bin:/bin"}})
	s.home = daemon.NewHome(t, s.config(cast{alpha: fmt.Sprintf("host = %q\ntools = \"ask\"\nenv = { WORD = \"{{secret:WORD}}\" }", s.server.Target)}))
	s.home.Env = append(s.home.Env, "PATH="+realssh.Client(t, s.server)+":/usr/bin:/bin", "WORD=only-in-the-environment")
	s.owner, s.guest = s.telegram.Private(ownerAccount), s.telegram.Private(guestAccount)
	s.daemon = s.home.Serve()
	return s
}

// running lists the agent's processes on the host, and their keepers, by their directory.
func (s farScene) running() []int {
	return slices.DeleteFunc(process.Descendants(), func(pid int) bool {
		dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		return !strings.HasPrefix(dir, s.far.Dir+"/")
	})
}

// work starts a turn that has a child process and does not end.
func (s farScene) work() {
	s.expect(s.owner, "SPAWN", "child=")
	s.expect(s.owner, "ASK{work} HANG", "wants to")
	s.owner.Say("!approve")
	if len(s.running()) < 3 {
		s.Fatalf("only %v run on the host", s.running())
	}
}

func (s farScene) awaitNoAgent() {
	daemon.Eventually(s.T, "the agent's processes to end", func() bool { return len(s.running()) == 0 })
}

func TestRealAgentOnAnotherMachine(t *testing.T) {
	t.Parallel()
	s := newFarScene(t)
	s.expect(s.owner, "INFO", "cwd="+s.far.Path(".local/share/calciforge/workspaces"))
	s.expect(s.owner, "ENV{WORD}", "WORD=[secret]")
	s.expect(s.owner, "ASK{make clean}", "make clean")
	s.expect(s.owner, "!approve", "chose=once")
	s.owner.Say("OUT{report.txt}")
	daemon.Eventually(t, "the file", func() bool { return s.telegram.Calls("sendDocument") == 1 })
	s.expect(s.owner, "look", "images=1", faketelegram.Photo([]byte("a picture")))
	for _, pid := range process.Descendants() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		lacks(t, string(line), "only-in-the-environment")
	}

	s.home.Write("near/file", "")
	s.far.Write("project/file", "")
	s.expect(s.owner, "!cd ~/near", "not a directory")
	s.expect(s.owner, "!cd ~/project", "alpha (project)")
	s.expect(s.owner, "INFO", "cwd="+s.far.Path("project"))
	equal(t, strings.Count(s.server.Log(), "Accepted publickey"), 1)
	holds(t, s.home.Run("", "doctor").Stdout, "calciforge answers on "+s.server.Target, "on "+s.server.Target+": found ")

	s.work()
	s.server.Drop()
	holds(t, s.owner.Await(t, "interrupted by a lost connection").Text, "!retry")
	s.awaitNoAgent()
	lacks(t, s.expect(s.owner, "again", "ECHO[again]").Text, "prior=0")

	s.work()
	s.daemon.Kill()
	s.awaitNoAgent()
}

// A connection can die with no word to either end. Stopping one end shows what the other does.
func TestRealSilenceEndsATurnOnBothMachines(t *testing.T) {
	t.Parallel()
	silentDaemon, silentHost := newFarScene(t), newFarScene(t)
	silentDaemon.work()
	silentHost.work()
	silentDaemon.daemon.Signal(syscall.SIGSTOP)
	defer silentDaemon.daemon.Signal(syscall.SIGCONT)
	for _, pid := range process.Descendants() {
		if dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); dir == silentHost.far.Dir { // the worker
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
	}
	silentDaemon.awaitNoAgent()
	silentHost.owner.Await(t, "interrupted by a lost connection")
}
