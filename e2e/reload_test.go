package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func (s *scene) reload(config string) {
	s.Helper()
	reloads := func() int { return strings.Count(s.daemon.Stderr.String(), "reloaded") }
	before := reloads()
	s.home.Configure(config)
	s.daemon.Signal(syscall.SIGHUP)
	daemon.Eventually(s.T, "the reload", func() bool { return reloads() > before })
}

func TestReloadKeepsRunningTurnsAndWarmAgents(t *testing.T) {
	s := newScene(t, cast{})
	warm := numberAfter(t, s.home.Ask("--agent", "beta", "--session", "b", "INFO"), "pid=")
	release := s.hold(s.owner, "running")
	mock := daemon.NewMock(t)
	s.reload(s.config(cast{alpha: `env = { MOOD = "new" }`, tables: mock.Config}))

	equal(t, numberAfter(t, s.home.Ask("--agent", "beta", "--session", "b", "INFO"), "pid="), warm)
	mock.Await(t)
	s.owner.Say("ENV{MOOD}")
	release()
	s.awaitShown(s.owner, "ECHO[running")
	holds(t, s.owner.Await(t, "MOOD=new").Text, "prior=1")
	equal(t, shown(s.owner, "interrupted"), 0)
}

func TestABadConfigLeavesTheOldOneInForce(t *testing.T) {
	s := newScene(t, cast{})
	s.reload(s.config(cast{ownerRoute: `btw_agent = "gone"`}))
	s.daemon.AwaitLog("the old one stays")
	s.expect(s.guest, "hello", "ECHO[hello]")

	s.reload(strings.Replace(s.config(cast{}), fmt.Sprint(guestAccount), "77", 1))
	s.guest.Say("still here?")
	s.daemon.AwaitLog("ignored a stranger")
}

func TestReloadChangesTheGatewaysKey(t *testing.T) {
	port := daemon.FreePort(t)
	proxy := func(key string) cast {
		return cast{tables: fmt.Sprintf("[proxy]\nenabled = true\nbind = '127.0.0.1:%d'\nbackend_type = 'mock'\napi_key = %q", port, key)}
	}
	s := newScene(t, proxy("the-first-key"))
	status := func(key string) int {
		request, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/metrics", port), nil)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	daemon.Eventually(t, "the gateway", func() bool { return status("the-first-key") == http.StatusOK })
	s.reload(s.config(proxy("the-second-key")))
	daemon.Eventually(t, "the new key", func() bool { return status("the-second-key") == http.StatusOK })
	equal(t, status("the-first-key"), http.StatusUnauthorized)
}

func TestStatusNeedsADaemon(t *testing.T) {
	s := newScene(t, cast{})
	holds(t, s.home.Run("", "status").Stdout, "Uptime", "Channel telegram: ok")
	s.daemon.Stop()
	result := s.home.Run("", "status")
	equal(t, result.Status, 1)
	holds(t, result.Stderr, "no daemon is running")
}

func TestScriptsReachAPersonThroughTheOutbox(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.telegram.Group(groupChat, guestAccount), "!ping", "pong")
	equal(t, s.home.Run("", "send", "--to", "Guest", "--attach", s.home.Write("log.txt", "lines"), "!backup done"), daemon.Result{})
	s.guest.Await(t, "!backup done")
	if file, err := s.guest.Next(t.Context()); err != nil || file.File == nil || string(file.File.Data) != "lines" {
		t.Errorf("got %+v, %v", file, err)
	}
	holds(t, s.home.Run("", "send", "--to", "nobody", "hi").Stderr, "no identity")

	s.daemon.Stop()
	holds(t, s.home.Run("token "+faketelegram.Token, "send", "--to", "owner", "-").Stderr, "waits for one")
	s.daemon = s.home.Serve()
	s.owner.Await(t, "token [secret]")
}
