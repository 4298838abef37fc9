package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

var (
	crashRounds = flag.Int("crash.rounds", 8, "how many times the crash test kills the daemon")
	crashSeed   = flag.Uint64("crash.seed", 1, "the seed of the crash test's choices")
)

// The daemon is killed at random moments, under load and with faults on both sides. A message
// may be told twice, since delivery is at least once, but always of the same outcome.
func TestEveryMessageEndsInOneOutcomeThroughRandomKills(t *testing.T) {
	s := newScene(t, cast{tables: "[limits]\nmax_queued_per_identity = 10000"})
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	people := map[string]*faketelegram.Person{"owner": s.owner, "guest": s.guest}
	faults := []faketelegram.Fault{faketelegram.BadGateway, {Drop: true}, {Delay: 20 * time.Millisecond}, {}}
	sent := map[string]int{}
	for range *crashRounds {
		for range 12 {
			name := []string{"owner", "guest"}[random.IntN(2)]
			sent[name]++
			script := []string{"INFO", "INFO", "INFO", "SLOW{3,5}", "CRASH"}[random.IntN(5)]
			people[name].Say(fmt.Sprintf("%s-%d %s", name, sent[name], script))
		}
		s.telegram.Fail([]string{"sendMessage", "getUpdates"}[random.IntN(2)], 1, faults[random.IntN(len(faults))])
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		s.daemon.Kill()
		s.daemon = s.home.Serve()
	}
	s.telegram.WaitFor(t, "every message to be taken", func() bool { return s.telegram.Pending() == 0 })
	daemon.Eventually(t, "the work to end", func() bool { return strings.Contains(s.home.Ask("!status"), "0 running, 0 waiting, 0 to deliver") })
	s.daemon.Kill()

	for name, person := range people {
		outcomes := outcomesShown(t, name, person)
		for n := 1; n <= sent[name]; n++ {
			if told := outcomes[fmt.Sprint(n)]; len(told) != 1 {
				t.Errorf("message %d of %s has %d outcomes: %v", n, name, len(told), told)
			}
		}
	}
}

// outcomesShown gathers the different outcomes that a chat shows for each message. A turn that
// ran twice would show two, since each answer counts the session's earlier turns.
func outcomesShown(t *testing.T, name string, person *faketelegram.Person) map[string]map[string]bool {
	outcomes := map[string]map[string]bool{}
	numbered := regexp.MustCompile(`(owner|guest)-(\d+) `)
	for _, message := range person.Shown() {
		matches := numbered.FindAllStringSubmatch(message.Text, -1)
		for _, match := range matches {
			equal(t, match[1], name)
		}
		if strings.Contains(message.Text, "pid=") {
			awaitExit(t, numberAfter(t, message.Text, "pid="))
		}
		if len(matches) > 0 && (strings.Contains(message.Text, "prior=") || strings.Contains(message.Text, "!retry")) {
			number := matches[len(matches)-1][2]
			if outcomes[number] == nil {
				outcomes[number] = map[string]bool{}
			}
			outcomes[number][message.Text] = true
		}
	}
	return outcomes
}
