package e2e

import (
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakeservices"
)

func TestTheServiceIsInstalledWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	services := fakeservices.New(t).StopAtEnd()
	home.Env = append(home.Env, "PATH="+services.Bin+":/usr/bin:/bin")
	service := func(verb string, status int, want string) {
		t.Helper()
		if result := home.Run("", "service", verb); result.Status != status || !strings.Contains(result.Stdout+result.Stderr, want) {
			t.Fatalf("service %s: want status %d and %q, got %+v", verb, status, want, result)
		}
	}

	home.Configure("[[agents]]\nid = 'echo'\nkind = 'echo'\n")
	before := fakeservices.Snapshot(t, home.Dir)
	services.FailNext("restart")
	service("install", 1, "Job failed")
	if after := fakeservices.Snapshot(t, home.Dir) + services.State(); after != before {
		t.Errorf("a failed install left:\n%s", after)
	}
	service("status", 3, "not installed")

	service("install", 0, "is running")
	daemon.Eventually(t, "the daemon", func() bool {
		return strings.Contains(services.Read("calciforge.service.log")+services.Read("calciforge.log"), "msg=ready")
	})
	service("status", 0, "running, as process")
	service("uninstall", 0, "not installed")
	if state := services.State(); strings.Contains(state, "calciforge") {
		t.Errorf("uninstall left %s", state)
	}
}
