package slack

import (
	"context"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/checkup"
)

var neededScopes = []string{
	"app_mentions:read", "channels:history", "chat:write", "files:read", "files:write", "groups:history", "im:history", "im:read", "im:write", "mpim:history",
}

// Check implements checkup.Checker. It opens no socket, which would take a daemon's messages.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	if !report.Network || !c.bot.IsReadable() || !c.app.IsReadable() {
		return
	}
	var me struct{ User, Team string }
	header, err := c.callWith(ctx, c.bot, "auth.test", nil, &me)
	if err != nil {
		report.Error(err.Error(), "check the network, and that bot_token is the xoxb- token from OAuth & Permissions")
		return
	}
	report.OK("the bot token is that of @" + me.User + " in " + me.Team)
	granted := strings.Split(strings.ReplaceAll(header.Get("X-OAuth-Scopes"), " ", ""), ",")
	if missing := slices.DeleteFunc(slices.Clone(neededScopes), func(scope string) bool { return slices.Contains(granted, scope) }); len(missing) > 0 {
		report.Warn("the app lacks the scopes "+strings.Join(missing, ", "), "add them under OAuth & Permissions, and install the app again")
	}
	if _, err := c.callWith(ctx, c.app, "apps.connections.open", nil, nil); err != nil {
		report.Error(err.Error(), "turn Socket Mode on, and make app_token an xapp- token with connections:write")
	}
}
