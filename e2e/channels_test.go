package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakechat"
)

// chatService is a fake service, and the owner's direct chat on it.
type chatService interface {
	channeltest.Person
	channeltest.Repeater
	Config() string
	// Fail and Heal script what happens to new messages.
	Fail(times int, fault fakechat.Fault)
	Heal()
	// AwaitDisconnect returns once the service has noticed that the daemon is gone.
	AwaitDisconnect()
}

type chatKind struct {
	kind, owner   string // the owner's account, as they might type it
	start         func(testing.TB) chatService
	refusesMarkup bool
}

var chatKinds = []chatKind{
	{"slack", strings.ToLower(fakechat.SlackOwner), func(t testing.TB) chatService { return fakechat.StartSlack(t) }, true},
	{"discord", fakechat.DiscordOwner, func(t testing.TB) chatService { return fakechat.StartDiscord(t) }, false},
	{"signal", "+1 (555) 555-0001", func(t testing.TB) chatService { return fakechat.StartSignal(t) }, true},
	{"matrix", "@Owner:Example.org", func(t testing.TB) chatService { return fakechat.StartMatrix(t) }, true},
	{"sms", "1.555.555.0001", func(t testing.TB) chatService { return fakechat.StartLinq(t) }, false},
}

// chatScene is a daemon with one channel. Its agent answers a path with the file's text, hangs
// on a word that ends in "hang", and echoes all else.
type chatScene struct {
	*testing.T
	chatKind
	chatService
	home   *daemon.Home
	daemon *daemon.Process
	dir    string
}

func newChatScene(t *testing.T, kind chatKind, service chatService) *chatScene {
	t.Parallel()
	s := &chatScene{T: t, chatKind: kind, chatService: service, dir: t.TempDir()}
	s.home = daemon.NewHome(t, fmt.Sprintf(`
[[identities]]
id = "owner"
aliases = [{ channel = %q, id = %q }]
[[agents]]
id = "alpha"
kind = "cli"
command = "sh"
args = ["-c", 'case "$0" in /*hang) touch "$0"; exec sleep 600;; /*) cat "$0";; OK) echo OK;; *) echo "ECHO[$0]";; esac', "{message}"]
[[routing]]
identity = "owner"
default_agent = "alpha"
%s`, kind.kind, kind.owner, service.Config()))
	s.daemon = s.home.Serve()
	return s
}

func onEveryChannel(t *testing.T, test func(*chatScene)) {
	t.Parallel()
	for _, kind := range chatKinds {
		t.Run(kind.kind, func(t *testing.T) { test(newChatScene(t, kind, kind.start(t))) })
	}
}

func (s *chatScene) text() string {
	var texts []string
	for _, message := range s.Shown() {
		texts = append(texts, message.Text)
	}
	return strings.Join(texts, "\n")
}

func (s *chatScene) count(text string) int { return strings.Count(s.text(), text) }

func (s *chatScene) await(text string, times int) {
	s.Helper()
	daemon.Eventually(s.T, text, func() bool { return s.count(text) >= times })
}

// expect says something, and waits for want to be shown once more.
func (s *chatScene) expect(text, want string) {
	s.Helper()
	before := s.count(want)
	s.Say(text)
	s.await(want, before+1)
}

func (s *chatScene) file(text string) string {
	path := filepath.Join(s.dir, "reply")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

func (s *chatScene) restart() {
	equal(s.T, s.daemon.Stop().Status, 0)
	s.AwaitDisconnect()
	s.daemon = s.home.Serve()
}

func TestKillLosesNoMessageOnAnyChannel(t *testing.T) {
	onEveryChannel(t, func(s *chatScene) {
		running := filepath.Join(s.dir, "hang")
		s.Say(running)
		daemon.Eventually(s.T, "the turn to begin", func() bool { _, err := os.Stat(running); return err == nil })
		s.Say("m1")
		s.Say("m2")
		s.expect("!ping", "pong")
		s.daemon.Kill()
		s.AwaitDisconnect()
		for _, text := range []string{"m3", "m4", "m5"} {
			s.Say(text)
		}
		s.daemon = s.home.Serve()

		s.await("ECHO[", 5)
		holds(s.T, s.text(), "interrupted", "!retry", "ECHO[m1]\nECHO[m2]\nECHO[m3]\nECHO[m4]\nECHO[m5]")
	})
}

func TestFailedSendsArriveOnceOnAnyChannel(t *testing.T) {
	onEveryChannel(t, func(s *chatScene) {
		s.Fail(1, fakechat.RateLimited)
		s.Fail(2, fakechat.Unavailable)
		s.expect("first", "ECHO[first]")

		s.Fail(1, fakechat.Blocked)
		s.expect("second", "would not take")
		s.expect("!retry", "ECHO[second]")

		s.Fail(1, fakechat.Pass)
		s.Fail(fakechat.Always, fakechat.Unavailable)
		filler := strings.Repeat("word ", 320)[:1550] + "\n\n"
		if s.kind == "matrix" { // its messages are longer
			filler = strings.Repeat("word ", 1100) + "\n\n"
		}
		s.expect(s.file("part-one "+filler+"part-two "+filler+"part-three "+filler), "part-one")
		daemon.Eventually(s.T, "the second part to fail", func() bool { return strings.Contains(s.home.Ask("!why"), "Undelivered so far") })
		s.daemon.Kill()
		s.AwaitDisconnect()
		s.Heal()
		s.daemon = s.home.Serve()
		s.await("part-three", 1)
		for _, text := range []string{"ECHO[first]", "ECHO[second]", "part-one", "part-two"} {
			equal(s.T, s.count(text), 1)
		}
	})
}

func TestNothingRunsTwiceOnAnyChannel(t *testing.T) {
	onEveryChannel(t, func(s *chatScene) {
		// The service echoes the agent's "OK", and the person then types the same.
		s.expect("OK", "OK")
		s.Repeat()
		s.expect("OK", "OK")
		s.expect("!new", "a new session")
		s.restart()
		s.Repeat()
		s.expect("last", "ECHO[last]")
		equal(s.T, s.count("OK"), 2)
		equal(s.T, s.count("a new session"), 1)
	})
}

func TestRepliesReadAsWrittenOnAnyChannel(t *testing.T) {
	onEveryChannel(t, func(s *chatScene) {
		literal := []string{"2*3*4", "snake_case_name", "__init__", "https://example.com/a__b__c", "a < b && c > d"}
		var code strings.Builder
		for i := range 300 {
			fmt.Fprintf(&code, "if a < %d && b { run(*line_%d_) }\n", i, i)
		}
		s.expect(s.file(strings.Join(literal, " and ")+"\n\n````\n```go\n<b>x</b>\n```\n````\n\n"+
			strings.Repeat("😀", 5000)+"\n\n```go\n"+code.String()+"```\n\nTHE END"), "THE END")
		text := s.text()
		holds(s.T, text, append(literal, "```go\n<b>x</b>\n```")...)
		equal(s.T, strings.Count(text, "😀"), 5000)
		for line := range strings.Lines(code.String()) {
			equal(s.T, strings.Count(text, line), 1)
		}
		if s.refusesMarkup {
			s.Fail(1, fakechat.BadMarkup)
			s.expect(s.file("**again** `plain`"), "again plain")
		}
	})
}

func TestScriptsReachSomeoneWhoNeverWroteOnAnyChannel(t *testing.T) {
	onEveryChannel(t, func(s *chatScene) {
		const text = "see https://example.com/log"
		equal(s.T, s.home.Run("", "send", "--to", "owner", "--attach", s.home.Write("log.txt", "lines"), text), daemon.Result{})
		daemon.Eventually(s.T, "the file", func() bool {
			return slices.ContainsFunc(s.Shown(), func(m channeltest.Shown) bool { return string(m.File) == "lines" })
		})
		equal(s.T, s.count(text), 1)
		equal(s.T, s.count("This is Calciforge") <= 1, true)
	})
}

func TestASlackMentionIsOneTurn(t *testing.T) {
	slack := fakechat.StartSlack(t)
	s := newChatScene(t, chatKinds[0], slack)
	s.expect("!ping", "pong")
	slack.AwaitSocket()
	mention := "<@" + fakechat.SlackBot + "> "
	thread := slack.Post(fakechat.Object{"channel": "C1", "text": mention + "once"})
	slack.Post(fakechat.Object{"channel": "C1", "thread_ts": thread, "text": mention + "next"})
	s.await("ECHO[next]", 1)
	equal(t, s.count("ECHO[once]"), 1)
	equal(t, slack.Messages()[1].Thread, thread)
}

func TestASignalSenderIsOnePersonWithOrWithoutTheirNumber(t *testing.T) {
	signal := fakechat.StartSignal(t)
	s := newChatScene(t, chatKind{kind: "signal", owner: strings.ToUpper(fakechat.SignalOwner)}, signal)
	signal.Deliver(fakechat.Object{"sourceNumber": nil, "dataMessage": fakechat.Object{"message": "!new trip"}})
	s.await("trip", 1)
	s.expect("!status", "trip")
	equal(t, slices.ContainsFunc(signal.Messages(), func(m fakechat.Message) bool { return m.Chat != fakechat.SignalOwner }), false)
}

func TestAliasesThatAreOneAccountOrNoneAreRefused(t *testing.T) {
	t.Parallel()
	result := daemon.NewHome(t, `
[[identities]]
id = "owner"
aliases = [{ channel = "signal", id = "+15555550001" }]
[[identities]]
id = "guest"
aliases = [{ channel = "signal", id = "+1 (555) 555-0001" }, { channel = "signal", id = "555-0002" }]
`+fakechat.StartSignal(t).Config()).Run("", "--validate")
	equal(t, result.Status != 0, true)
	holds(t, result.Stderr, `already belongs to "owner"`, "with its country code")
}
