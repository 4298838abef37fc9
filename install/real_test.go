//go:build real

package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/install"
)

// This is in the real tier for its length: it runs the installer twice for each command.
func TestRealALostConnectionAtAnyCommandLeavesBothHostsAsTheyWere(t *testing.T) {
	hub, claw := newHub(t), newClaw(t)
	expect(t, install.Install, hub.options(claw.spec("claw")), "ok claw\n")
	for side, m := range []*machine{hub, claw} {
		// The last command only removes the replaced files.
		for number := 1; number < strings.Count(m.Read("ssh-calls"), "\n"); number++ {
			t.Run(fmt.Sprint([]string{"calciforge", "openclaw"}[side], number), func(t *testing.T) {
				t.Parallel()
				for _, when := range []string{"before", "after"} {
					hosts := []*machine{newHub(t), newClaw(t)}
					asAtFirst := unchangedLater(hosts...)
					hosts[side].Put(fmt.Sprintf("cut-%s-%d", when, number), "")
					if output, err := outcome(install.Install, hosts[0].options(hosts[1].spec("claw"))); err != nil {
						asAtFirst()
					} else if hosts[0].State() != hub.State() || !strings.Contains(hosts[1].text(clawConfigPath), "replyWebhook") {
						t.Errorf("a wait may try again, but this claims a success that is none:\n%s", output)
					}
				}
			})
		}
	}
}
