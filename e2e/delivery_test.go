package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func TestKillLosesNoMessage(t *testing.T) {
	s := newScene(t, cast{})
	release := s.hold(s.owner, "running")
	s.owner.Say("m1")
	s.owner.Say("m2")
	s.settle(s.owner)
	s.daemon.Kill()
	release()
	for _, text := range []string{"m3", "m4", "m5"} {
		s.owner.Say(text)
	}
	s.daemon = s.home.Serve()

	holds(t, s.owner.Await(t, "interrupted").Text, "running", "!retry")
	for i := 1; i <= 5; i++ {
		s.owner.Await(t, fmt.Sprintf("m%d]", i))
	}
	equal(t, shown(s.owner, "ECHO["), 5)
	s.expect(s.owner, "!retry", "ECHO[running")
	s.expect(s.owner, "!retry", "nothing to retry")
}

func TestSIGTERMTellsOfTheTurnThatItInterrupts(t *testing.T) {
	s := newScene(t, cast{})
	child := numberAfter(t, s.expect(s.owner, "SPAWN", "ECHO").Text, "child=")
	s.hold(s.owner, "running")
	s.owner.Say("waiting")
	s.settle(s.owner)
	equal(t, s.daemon.Stop().Status, 0)
	equal(t, shown(s.owner, "interrupted"), 1)
	awaitExit(t, child)

	s.daemon = s.home.Serve()
	s.owner.Await(t, "ECHO[waiting]")
	equal(t, shown(s.owner, "interrupted"), 1)
}

func TestKillLeavesNoDescendant(t *testing.T) {
	s := newScene(t, cast{})
	reply := s.expect(s.owner, "SPAWN INFO", "ECHO").Text
	s.daemon.Kill()
	awaitExit(t, numberAfter(t, reply, "child="))
	awaitExit(t, numberAfter(t, reply, "pid="))
}

func TestFailedSendsAreRepeatedUntilOneArrives(t *testing.T) {
	s := newScene(t, cast{})
	s.telegram.Fail("sendMessage", 1, faketelegram.TooManyRequests(1))
	s.telegram.Fail("sendMessage", 2, faketelegram.BadGateway)
	s.expect(s.owner, "!ping", "pong")
	s.expect(s.owner, "!help", "!switch")
	equal(t, shown(s.owner, "pong"), 1)
	equal(t, s.telegram.Calls("sendMessage"), 5)
}

func TestPreviewStaysUntilTheAnswerTakesItsPlace(t *testing.T) {
	s := newScene(t, cast{})
	release := s.hold(s.owner, "SLOW{3,1}")
	preview := s.owner.Shown()[0]
	holds(t, preview.Text, "1 2 3")
	daemon.Eventually(t, "a typing sign", func() bool { return s.owner.Typing() > 0 })
	s.telegram.Fail("editMessageText", faketelegram.Always, faketelegram.TooManyRequests(1))
	release()
	daemon.Eventually(t, "!why to explain", func() bool { return strings.Contains(s.home.Ask("!why"), "Undelivered so far") })
	equal(t, s.owner.Shown()[0].Text, preview.Text)

	s.telegram.Heal("editMessageText")
	s.awaitShown(s.owner, "ECHO[")
	equal(t, len(s.owner.Shown()), 1)
	equal(t, s.owner.Shown()[0].ID, preview.ID)
	equal(t, shown(s.owner, "⚙"), 0)
}

// longReply has an agent that cannot stream answer with three parts.
const longReply = `
[[agents]]
id = "long"
kind = "cli"
command = "sh"
args = ["-c", "for p in one two three; do echo part-$p; yes word | head -700 | tr '\\n' ' '; echo; echo; done"]
`

func TestDeliveryResumesAtThePartThatFailed(t *testing.T) {
	s := newScene(t, cast{tables: longReply})
	s.expect(s.owner, "!switch long", "Now talking")
	s.telegram.Fail("sendMessage", 1, faketelegram.Fault{})
	s.telegram.Fail("sendMessage", faketelegram.Always, faketelegram.BadGateway)
	s.expect(s.owner, "go", "part-one")
	s.daemon.AwaitLog("waiting to be sent again")
	s.daemon.Kill()
	s.telegram.Heal("sendMessage")
	s.daemon = s.home.Serve()

	s.owner.Await(t, "part-two")
	s.owner.Await(t, "part-three")
	equal(t, shown(s.owner, "part-"), 3)
}

func TestRedeliveryRunsNothingTwice(t *testing.T) {
	s := newScene(t, cast{})
	prompt := s.owner.Say("once")
	s.owner.Await(t, "ECHO[once] prior=0")
	s.telegram.Redeliver(prompt)
	command := s.owner.Say("!new")
	s.owner.Await(t, "a new session")
	s.restart()
	s.telegram.Redeliver(prompt)
	s.telegram.Redeliver(command)

	s.expect(s.owner, "next", "ECHO[next] prior=0")
	equal(t, shown(s.owner, "ECHO[once]"), 1)
	equal(t, shown(s.owner, "a new session"), 1)
}

func TestStatusShowsAPollingFaultUntilItClears(t *testing.T) {
	s := newScene(t, cast{})
	s.telegram.Fail("getUpdates", faketelegram.Always, faketelegram.Conflict)
	daemon.Eventually(t, "the fault", func() bool { return strings.Contains(s.home.Ask("!status"), "Channel telegram: fault") })
	s.owner.Say("during the fault")
	s.telegram.Heal("getUpdates")
	s.owner.Await(t, "ECHO[during the fault]")
	daemon.Eventually(t, "health", func() bool { return strings.Contains(s.home.Ask("!status"), "Channel telegram: ok") })
}

func TestARefusedAnswerIsKeptForAnotherChannel(t *testing.T) {
	s := newScene(t, cast{})
	s.telegram.Fail("sendMessage", faketelegram.Always, faketelegram.Blocked)
	s.owner.Say("precious")
	daemon.Eventually(t, "!why to explain", func() bool { return strings.Contains(s.home.Ask("!why"), "blocked by the user") })
	equal(t, s.home.Ask("!retry"), "ECHO[precious] prior=0")
}

func TestASlowDownloadHoldsUpNobodyElse(t *testing.T) {
	s := newScene(t, cast{})
	download := make(chan struct{})
	s.telegram.Fail(faketelegram.Download, 1, faketelegram.Fault{Until: download})
	s.owner.Say("read this", faketelegram.Document("notes.txt", "text/plain", []byte("hello")))
	s.telegram.WaitFor(t, "the download", func() bool { return s.telegram.Calls("getFile") == 1 })
	s.expect(s.guest, "quick", "ECHO[quick]")
	s.settle(s.owner)
	close(download)
	s.owner.Await(t, "ECHO[read this")
}

func TestAFullQueueRefusesOnlyItsOwner(t *testing.T) {
	s := newScene(t, cast{tables: "[limits]\nmax_queued_per_identity = 2"})
	release := s.hold(s.owner, "running")
	s.owner.Say("first")
	s.owner.Say("second")
	s.expect(s.owner, "third", "queue is full")
	s.expect(s.guest, "mine", "ECHO[mine]")

	queue := s.expect(s.owner, "!queue", "!queue drop").Text
	holds(t, queue, "running", "first", "second")
	first := numberAfter(t, queue, "#") + 1
	s.expect(s.guest, fmt.Sprintf("!queue drop %d", first), "No message of yours")
	s.expect(s.owner, fmt.Sprintf("!queue drop %d", first), "Dropped 1 waiting message")
	release()
	s.owner.Await(t, "ECHO[second]")
	s.expect(s.owner, fmt.Sprintf("!retry %d", first+2), "ECHO[third]")
	equal(t, shown(s.owner, "ECHO[first]"), 0)
}

func TestAFreeSlotGoesToWhoeverHasFewest(t *testing.T) {
	s := newScene(t, cast{tables: "[limits]\nmax_concurrent_turns = 2"})
	release := s.hold(s.owner, "one")
	s.owner.Say("!new two")
	s.hold(s.owner, "two")
	s.owner.Say("!new three")
	s.owner.Say("three HANG")
	s.expect(s.owner, "!why", "queued until")
	s.guest.Say("fair")
	s.expect(s.guest, "!why", "queued until")
	release()
	s.guest.Await(t, "ECHO[fair]")
}
