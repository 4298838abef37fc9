package router_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

func TestARepeatedApproveDoesNotAllowARequestThatIsStillOnItsWay(t *testing.T) {
	w := start(t, acting(func(ctx context.Context, _ adapters.Turn, events adapters.Events) (adapters.Result, error) {
		first := events.Approve(ctx, adapters.Approval{Action: "run a command", Detail: "ls"})
		second := events.Approve(ctx, adapters.Approval{Action: "run a command", Detail: "rm -rf build"})
		return adapters.Result{Text: fmt.Sprint("allowed: ", first.Allowed, second.Allowed)}, nil
	}), "tools = 'ask'")
	turn := w.post(t, "go")
	w.await(t, turn)

	w.fail(func(channels.Outgoing) error { return channels.ErrAway })
	w.post(t, "!approve")
	w.eventually(t, func(tx *sessions.Tx) bool { return len(tx.Approvals()) == 1 })
	repeat := w.post(t, "!approve")
	w.heal()
	w.inbox.Wake()
	holds(t, w.await(t, repeat), "rm -rf build", "Nothing was approved")

	w.post(t, "!deny")
	holds(t, w.await(t, turn), "allowed: true false")
}
