package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

const (
	ownerAccount    = 1001
	guestAccount    = 1002
	strangerAccount = 1003
	groupChat       = -500
)

// scene is a daemon with two scripted agents, alpha and beta, and two people on Telegram.
type scene struct {
	*testing.T
	home         *daemon.Home
	telegram     *faketelegram.Server
	daemon       *daemon.Process
	owner, guest *faketelegram.Person
	agentDir     string
}

// cast holds what a test adds to the scene's config.
type cast struct {
	alpha, ownerRoute, tables string
	options                   []string // of the scripted agent
}

func newScene(t *testing.T, c cast) *scene {
	t.Parallel()
	s := &scene{T: t, telegram: faketelegram.Start(t), agentDir: t.TempDir()}
	s.home = daemon.NewHome(t, s.config(c))
	s.owner, s.guest = s.telegram.Private(ownerAccount), s.telegram.Private(guestAccount)
	s.daemon = s.home.Serve()
	return s
}

func (s *scene) config(c cast) string {
	return fmt.Sprintf(`
[[identities]]
id = "owner"
display_name = "The Owner"
aliases = [{ channel = "telegram", id = %d }]
[[identities]]
id = "guest"
aliases = [{ channel = "telegram", id = "%d" }]

[[agents]]
id = "alpha"
aliases = ["first"]
%s
%s
[[agents]]
id = "beta"
%s

[[routing]]
identity = "owner"
default_agent = "alpha"
%s
[[routing]]
identity = "guest"
default_agent = "alpha"
%s
%s
`, ownerAccount, guestAccount, c.alpha, scripted.Config(s.agentDir, c.options...), scripted.Config(s.agentDir),
		c.ownerRoute, s.telegram.Config(), c.tables)
}

// expect sends text, and waits for a message that holds want.
func (s *scene) expect(person *faketelegram.Person, text, want string, options ...faketelegram.Option) faketelegram.Message {
	s.Helper()
	person.Say(text, options...)
	return person.Await(s.T, want)
}

// hold starts a turn that runs until release is called.
func (s *scene) hold(person *faketelegram.Person, text string) (release func()) {
	s.Helper()
	gate := s.TempDir() + "/open"
	s.expect(person, text+" WAIT{"+gate+"}", "⚙")
	return func() {
		if err := os.WriteFile(gate, nil, 0o600); err != nil {
			s.Fatal(err)
		}
	}
}

// settle returns once all that the person has sent is stored, and all due so far is delivered.
func (s *scene) settle(person *faketelegram.Person) {
	s.Helper()
	s.expect(person, "!ping", "pong")
}

func (s *scene) restart() {
	s.Helper()
	if result := s.daemon.Stop(); result.Status != 0 {
		s.Fatalf("SIGTERM gave status %d", result.Status)
	}
	s.daemon = s.home.Serve()
}

// shown counts the messages in the person's chat that hold text.
func shown(person *faketelegram.Person, text string) (count int) {
	for _, message := range person.Shown() {
		if strings.Contains(message.Text, text) {
			count++
		}
	}
	return count
}

func (s *scene) awaitShown(person *faketelegram.Person, text string) {
	s.Helper()
	daemon.Eventually(s.T, text, func() bool { return shown(person, text) > 0 })
}

func holds(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%.2000s", want, text)
		}
	}
}

func lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("%q should not be in:\n%.2000s", word, text)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// numberAfter finds the number that follows prefix in text.
func numberAfter(t testing.TB, text, prefix string) int {
	t.Helper()
	match := regexp.MustCompile(regexp.QuoteMeta(prefix) + `(\d+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no number after %q in:\n%s", prefix, text)
	}
	number, _ := strconv.Atoi(match[1])
	return number
}

func awaitExit(t testing.TB, pid int) {
	t.Helper()
	daemon.Eventually(t, fmt.Sprintf("process %d to end", pid), func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}
