package e2e

import (
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

const (
	asks    = `tools = "ask"`
	mention = "@" + faketelegram.BotName + " "
)

func TestAStrangerGetsNothingButALogLine(t *testing.T) {
	s := newScene(t, cast{})
	stranger := s.telegram.Private(strangerAccount)
	stranger.Say("!help")
	stranger.Say("look", faketelegram.Photo(pixel()))
	s.settle(s.owner)
	s.daemon.AwaitLog("channel=telegram id=1003")
	equal(t, len(stranger.Shown())+stranger.Typing()+s.telegram.Calls("getFile"), 0)
}

func TestNothingDirectReachesAGroup(t *testing.T) {
	s := newScene(t, cast{alpha: asks})
	s.expect(s.owner, "!new private-plans", "Now talking")
	direct := s.expect(s.owner, "confidential INFO", "ECHO[").Text
	s.expect(s.owner, "confidential ASK{confidential}", "wants to")

	group := s.telegram.Group(groupChat, ownerAccount)
	group.Say("not meant for the bot")
	s.expect(group, "!why", "no message")
	s.expect(group, "!usage", "No agent has run")
	s.expect(group, "!queue", "Nothing is running")
	s.expect(group, "!approve", "Nothing is waiting")
	s.expect(group, "!stop all", "Nothing is running")
	s.expect(group, "!retry", "nothing to retry")
	s.expect(group, "!sessions", "default")
	s.expect(group, "!status", "Session: default")
	s.expect(group, "!btw beta side", "ECHO[side] prior=0")
	s.expect(group, "!ask beta hello", "ECHO[hello] prior=0")
	inGroup := s.expect(group, mention+"INFO", "prior=0").Text
	holds(t, direct, "/owner/direct")
	holds(t, inGroup, "/owner/group-")
	equal(t, shown(group, "confidential")+shown(group, "private-plans")+shown(group, "not meant"), 0)
}

func TestEachPersonHasOnlyTheirOwnSessions(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.owner, "!new taxes", "Now talking")
	s.expect(s.owner, "numbers", "prior=0")
	lacks(t, s.expect(s.guest, "!sessions", "default").Text, "taxes")
	s.expect(s.guest, "!switch alpha taxes", "a new session")
	s.expect(s.guest, "peek", "ECHO[peek] prior=0")
	s.expect(s.owner, "more", "ECHO[more] prior=1")
}

func TestAGuestReachesAnUnrestrictableAgentOnlyByName(t *testing.T) {
	s := newScene(t, cast{tables: "[[agents]]\nid = 'demo'\nkind = 'echo'\ntools = 'full'"})
	lacks(t, s.expect(s.guest, "!agents", "demo").Text, "beta")
	for _, command := range []string{"!switch beta", "!ask beta hi", "!sessions beta", "!agent details beta"} {
		s.expect(s.guest, command, "You have no agent called")
	}
	s.expect(s.guest, "!agent details demo", "Tools: none")
	s.expect(s.owner, "!agent details demo", "Tools: full")
	s.expect(s.guest, "!cd /tmp", "Only an operator")
}

func TestASavedChoiceDoesNotOutliveItsPermission(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.owner, "!switch beta", "Now talking")
	s.hold(s.owner, "running")
	s.owner.Say("queued for beta")
	s.settle(s.owner)
	s.home.Configure(s.config(cast{ownerRoute: `allowed_agents = ["alpha"]`}))
	s.restart()
	s.owner.Await(t, "beta: This is no longer one of your agents")
	s.expect(s.owner, "hello", "back with alpha")
	s.owner.Await(t, "ECHO[hello] prior=0")
	equal(t, shown(s.owner, "ECHO[queued"), 0)
}

func TestAnOldButtonCannotApproveANewRequest(t *testing.T) {
	s := newScene(t, cast{alpha: asks})
	first := s.expect(s.owner, "ASK{ls} ASK{rm -rf build}", "wants to")
	holds(t, first.Text, "ls")
	second := s.expect(s.owner, "!approve", "wants to")
	holds(t, second.Text, "rm -rf build")
	s.owner.Tap(t, first, "Allow")
	s.owner.Await(t, "Expired")
	s.expect(s.owner, "!why", "for your approval")
	s.owner.Tap(t, second, "Deny")
	s.awaitShown(s.owner, "chose=once chose=no ECHO")
}

func TestOnlyItsOwnerSettlesARequestAndOnlyBeforeARestart(t *testing.T) {
	s := newScene(t, cast{alpha: asks})
	owner, guest := s.telegram.Group(groupChat, ownerAccount), s.telegram.Group(groupChat, guestAccount)
	request := s.expect(owner, mention+"ASK{make}", "wants to")
	guest.Tap(t, request, "Allow")
	owner.Await(t, "Not yours")
	s.daemon.Kill()
	s.daemon = s.home.Serve()
	owner.Tap(t, request, "Allow")
	owner.Await(t, "Expired")
	equal(t, shown(owner, "chose="), 0)
}

func TestARequestInTheTerminalIsAnsweredFromThePhone(t *testing.T) {
	s := newScene(t, cast{alpha: asks})
	ask := s.home.Start("", "ask", "ASK{make \x1b[2Kclean}")
	ask.AwaitLog(`make \u{1b}[2Kclean`)
	s.expect(s.owner, "!approve", "Allowed, once")
	holds(t, ask.Wait().Stdout, "chose=once")
	s.expect(s.owner, "!approve", "Nothing is waiting")
}

func TestAnUnansweredRequestExpires(t *testing.T) {
	s := newScene(t, cast{alpha: asks, tables: "[limits]\napproval_timeout_seconds = 1"})
	s.expect(s.owner, "ASK{make}", "expired")
	s.awaitShown(s.owner, "chose=no ECHO")
}

func TestRequestsAreRefusedAndReportedUnderTheDefaults(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.owner, "ASK{make}", "That was refused")
	s.awaitShown(s.owner, "chose=no ECHO")
}

func TestTheMockChannelFollowsItsContract(t *testing.T) {
	mock := daemon.NewMock(t)
	s := newScene(t, cast{tables: mock.Config})
	mock.Await(t)
	s.expect(s.guest, "on the phone", "prior=0")
	reply, err := mock.Send("guest", "by script")
	equal(t, reply, "ECHO[by script] prior=1")
	equal(t, err, nil)
	if _, err := mock.Send("nobody", "hi"); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("a stranger got %v", err)
	}
}
