package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

func TestNamedSessionsStayApartAcrossARestart(t *testing.T) {
	s := newScene(t, cast{options: []string{scripted.LoadOnly}})
	s.owner.Say("!new red")
	s.owner.Say("r1")
	s.expect(s.owner, "r2", "ECHO[r2] prior=1")
	s.owner.Say("!new blue")
	s.expect(s.owner, "b1", "ECHO[b1] prior=0")
	s.restart()

	before := len(s.owner.Shown())
	equal(t, s.expect(s.owner, "b2", "ECHO[b2]").Text, "ECHO[b2] prior=1")
	equal(t, len(s.owner.Shown()), before+1) // nothing of the 5,000 replayed updates
	s.owner.Say("!Switch FIRST Red")
	s.expect(s.owner, "r3", "ECHO[r3] prior=2")
}

func TestALostSessionStartsAfreshWithARecap(t *testing.T) {
	s := newScene(t, cast{options: []string{scripted.Forgetful}})
	s.expect(s.owner, "the door is green", "prior=0")
	s.restart()
	s.expect(s.owner, "which colour", "could not resume")
	holds(t, s.owner.Await(t, "which colour]").Text, "Recap", "The Owner: the door is green", "prior=0")
	equal(t, s.expect(s.owner, "thanks", "thanks").Text, "ECHO[thanks] prior=1")
}

func TestANewAgentIsToldWhatItMissedOnce(t *testing.T) {
	s := newScene(t, cast{tables: "[context]\ninject_depth = 2"})
	for _, text := range []string{"oldest", "one", "two"} {
		s.home.Ask(text)
	}
	s.home.Ask("!btw", "alpha", "aside")
	s.home.Ask("!switch beta")
	holds(t, s.home.Ask("!context"), "one", "two")
	equal(t, s.home.Ask("three"), "ECHO[[Recent context:\nThe Owner: one\nalpha: ECHO[one] prior=1\nThe Owner: two\nalpha: ECHO[two] prior=2\n]\n\nthree] prior=0")
	equal(t, s.home.Ask("four"), "ECHO[four] prior=1")
	s.home.Ask("!context clear")
	s.home.Ask("!default")
	equal(t, s.home.Ask("five"), "ECHO[five] prior=3")
}

func TestAnAnswerFromAnotherSessionIsLabelledAndTakesReplies(t *testing.T) {
	s := newScene(t, cast{})
	s.owner.Say("!new slow")
	release := s.hold(s.owner, "first")
	s.expect(s.owner, "!switch beta", "Now talking")
	equal(t, s.expect(s.owner, "meanwhile", "meanwhile").Text, "ECHO[meanwhile] prior=0")
	release()
	answer := s.owner.Await(t, "alpha (slow):\nECHO[first")
	holds(t, s.expect(s.owner, "go on", "go on] prior=1", faketelegram.ReplyTo(answer.ID)).Text, "alpha (slow):")
	equal(t, shown(s.owner, "⚙"), 0)
}

func TestStopEndsADeafAgentAndTheNextTurnKeepsItsContext(t *testing.T) {
	s := newScene(t, cast{})
	reply := s.expect(s.owner, "SPAWN INFO", "ECHO").Text
	s.expect(s.owner, "DEAF", "⚙")
	s.owner.Say("queued")
	s.expect(s.guest, "!stop all", "Nothing is running")
	holds(t, s.expect(s.owner, "!stop", "Stopped").Text, "DEAF", "1 message waiting", "queued")
	lacks(t, s.owner.Await(t, "ECHO[queued]").Text, "prior=0")
	awaitExit(t, numberAfter(t, reply, "child="))
	awaitExit(t, numberAfter(t, reply, "pid="))
}

func TestEveryEndingIsExplained(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.owner, "CUT", "ECHO[CUT]")
	s.owner.Await(t, "cut")
	s.expect(s.owner, "EMPTY", "empty reply")
	lacks(t, s.expect(s.owner, "CRASH", "!retry").Text, s.home.Dir)
	s.expect(s.owner, "alive", "ECHO[alive]")
	for word, class := range map[string]string{"login": "not_logged_in", "limit": "rate_limited", "down": "unavailable"} {
		result := s.home.Run("", "ask", "--json", "FAIL{"+word+"}")
		equal(t, result.Status, 1)
		holds(t, result.Stdout, `"outcome":"failed"`, `"class":"`+class+`"`)
	}
	holds(t, s.home.Ask("!why"), "failed (", "with the agent")
	holds(t, s.home.Ask("!usage"), "alpha: 7 turns")
}

func TestATurnTimesOut(t *testing.T) {
	s := newScene(t, cast{alpha: "timeout_ms = 200"})
	s.expect(s.owner, "HANG", "timed out after 200 ms")
}

const missingAgent = "[[agents]]\nid = 'missing'\nkind = 'acp'\ncommand = '/no/such/agent'"

func TestAskingSeveralAgentsSurvivesOneFailing(t *testing.T) {
	s := newScene(t, cast{tables: missingAgent, ownerRoute: `fallback_agents = ["beta"]`})
	result := s.home.Run("", "ask", "!ask missing, alpha,beta,first hello")
	equal(t, result.Status, 1)
	holds(t, result.Stdout, "alpha:\nECHO[", "beta:\nECHO[")
	holds(t, result.Stderr, "missing: ")
	lacks(t, result.Stdout+result.Stderr, "prior=1", "instead", "/no/such")
}

func TestAFallbackTakesOverWithARecapOnlyBeforeTheAgentActed(t *testing.T) {
	down := missingAgent + "\n"
	s := newScene(t, cast{tables: down + "[[agents]]\nid = 'spare'\nkind = 'cli'\ncommand = 'echo'\nargs = ['spare got {message}']",
		ownerRoute: `fallback_agents = ["missing", "spare"]`})
	s.expect(s.owner, "earlier", "prior=0")
	s.expect(s.owner, "FAIL{limit}", "missing takes your message instead")
	s.owner.Await(t, "spare takes your message instead")
	holds(t, s.owner.Await(t, "spare:\nspare got").Text, "Recap", "earlier", "FAIL{limit}")

	s.expect(s.owner, "SLOW{1,1} FAIL{limit}", "!retry")
	equal(t, shown(s.owner, "instead"), 2)
}

func TestAProjectSessionKeepsItsDirectory(t *testing.T) {
	s := newScene(t, cast{})
	project := s.home.Path("my project")
	if err := os.Mkdir(project, 0o700); err != nil {
		t.Fatal(err)
	}
	s.expect(s.owner, "!cd ~/nowhere", "is not a directory")
	s.expect(s.owner, "!cd ~/my project", "alpha (my_project)")
	s.expect(s.owner, "INFO", "cwd="+project)
	s.restart()
	s.expect(s.owner, "!default", "your default")
	holds(t, s.home.Ask("--cwd", "my project", "INFO"), "cwd="+project, "prior=1")
	lacks(t, s.home.Ask("INFO"), "cwd="+project)
}

func TestMenusPickByNumberLabelOrButton(t *testing.T) {
	s := newScene(t, cast{})
	for _, pick := range []string{"2", "#2", "Beta", "bet"} {
		s.expect(s.owner, "!agents", "Your agents")
		s.expect(s.owner, pick, "Now talking to beta")
	}
	s.owner.Tap(t, s.expect(s.owner, "/agents", "Your agents"), "alpha")
	s.owner.Await(t, "Now talking to alpha")
	s.expect(s.owner, "!agents", "Your agents")
	s.expect(s.owner, "ha", "ECHO[ha]")
	s.expect(s.owner, "2", "ECHO[2]")
	s.expect(s.owner, " !swich beta", "Did you mean !switch?")
	s.expect(s.owner, "!switch btea", "Did you mean beta?")
	s.expect(s.owner, "!new a/b", "cannot name a session")
	s.expect(s.owner, "!!! wow", "ECHO[!!! wow] prior=2")
}

func TestAModelOverrideNeedsPermission(t *testing.T) {
	agent := "[[agents]]\nid = '%s'\nkind = 'cli'\ncommand = 'echo'\nargs = ['model={model}']\nmodel = 'usual'\nallow_model_override = %t\n"
	s := newScene(t, cast{tables: fmt.Sprintf(agent, "free", true) + fmt.Sprintf(agent, "fixed", false) +
		"[[model_shortcuts]]\nalias = 'fast'\nmodel = 'small-1'"})
	s.owner.Say("!switch fixed")
	s.expect(s.owner, "!model fast", "allow_model_override")
	s.owner.Say("!switch free")
	s.expect(s.owner, "!model --evil", "is not a model's name")
	s.expect(s.owner, "!model", "fast")
	s.expect(s.owner, "1", "free uses small-1")
	s.expect(s.owner, "hi", "model=small-1")
	s.expect(s.owner, "!model reset", "free uses usual")
	s.expect(s.owner, "hi", "model=usual")
}

func TestWaitingForAProcessIsNotTheAgentsTime(t *testing.T) {
	s := newScene(t, cast{tables: "[limits]\nmax_agent_processes = 1\n[[agents]]\nid = 'brief'\nkind = 'cli'\ncommand = 'echo'\ntimeout_ms = 3000"})
	release := s.hold(s.owner, "occupying")
	s.owner.Say("!btw brief waited")
	time.Sleep(3200 * time.Millisecond)
	s.expect(s.owner, "!why", "running")
	release()
	s.awaitShown(s.owner, "-m waited")
}
