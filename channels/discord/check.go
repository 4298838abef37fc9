package discord

import (
	"context"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It starts no session, since those are rationed.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	const messageContentFlags = 1<<18 | 1<<19 // for verified and unverified bots
	if !report.Network || !c.token.IsReadable() {
		return
	}
	var application struct {
		Name  string
		Flags int64
	}
	if err := c.get(ctx, "/applications/@me", &application); err != nil {
		report.Error(err.Error(), "check the network, and that bot_token is the token from the application's Bot page")
		return
	}
	report.OK("the token is that of " + application.Name)
	if c.messageContent && application.Flags&messageContentFlags == 0 {
		report.Error("message_content is set, but the Message Content Intent is off", "turn it on at the application's Bot page")
	}
}
