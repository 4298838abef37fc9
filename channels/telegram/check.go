package telegram

import (
	"context"
	"net/http"

	"github.com/calciforge/calciforge/internal/checkup"
)

const tokenFix = "get the token with /token from @BotFather, and save it in the file that bot_token_file names"

// Check implements checkup.Checker. It never polls, which would take a daemon's messages.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	if _, err := c.api.credential.Resolve(); err != nil {
		return
	}
	if _, err := c.api.token(); err != nil {
		report.Error(err.Error(), tokenFix)
		return
	}
	if !report.Network {
		return
	}
	var me user
	err := c.api.call(ctx, "getMe", params{}, &me)
	if code := refusalIn(err).Code; code == http.StatusUnauthorized || code == http.StatusNotFound {
		report.Error("Telegram refuses the bot token", tokenFix)
		return
	} else if err != nil {
		report.Error("Telegram cannot be reached: "+err.Error(), "check the network, and api_url if it is set")
		return
	}
	report.OK("the token is that of @" + me.Username)
	var webhook struct {
		URL string `json:"url"`
	}
	if c.api.call(ctx, "getWebhookInfo", params{}, &webhook) == nil && webhook.URL != "" {
		report.Error("this bot has a webhook, so it cannot be polled", "remove it with the Bot API's deleteWebhook, or use another bot")
	}
}
