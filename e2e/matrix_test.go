package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakechat"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func TestASessionStartedOnTelegramContinuesOnMatrix(t *testing.T) {
	t.Parallel()
	matrix := fakechat.StartMatrix(t)
	s := &scene{T: t, telegram: faketelegram.Start(t), agentDir: t.TempDir()}
	alias := fmt.Sprintf(`aliases = [{ channel = "matrix", id = %q }, `, fakechat.MatrixOwner)
	s.home = daemon.NewHome(t, strings.Replace(s.config(cast{alpha: asks, tables: matrix.Config()}), "aliases = [", alias, 1))
	s.owner, s.daemon = s.telegram.Private(ownerAccount), s.home.Serve()
	onMatrix := &chatScene{T: t, chatService: matrix}

	s.expect(s.owner, "!new trip", "Now talking")
	s.expect(s.owner, "first", "ECHO[first] prior=0")
	onMatrix.expect("second", "ECHO[second] prior=1")
	onMatrix.expect("!status", "trip")
	onMatrix.expect("ASK{make}", "wants to")
	matrix.Tap("Allow once")
	onMatrix.await("chose=once", 1)
	s.expect(s.owner, "last", "ECHO[last] prior=3")
}
