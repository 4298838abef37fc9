package signal

import (
	"context"
	"slices"

	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It never subscribes, which could take a daemon's messages.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	if !report.Network {
		return
	}
	var groups []struct{ ID string }
	if err := c.call(ctx, "listGroups", remote.Object{}, &groups); err != nil {
		report.Error(err.Error(), "run `signal-cli -a "+c.account+" daemon --http --receive-mode on-connection`, and point signal_cli_url at it")
		return
	}
	report.OK("signal-cli answers for " + c.account)
	if c.Group != "" && c.Group != directOnly && !slices.Contains(groups, struct{ ID string }{c.Group}) {
		report.Error("the account is not in the group that signal_group_id names", "take the id from `signal-cli listGroups`")
	}
}
