package sms

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	if !report.Network || !c.token.IsReadable() {
		return
	}
	var listed struct {
		Subscriptions []struct {
			Active bool     `json:"is_active"`
			Events []string `json:"subscribed_events"`
			Target string   `json:"target_url"`
			Lines  []string `json:"phone_numbers"`
		}
	}
	if err := c.get(ctx, "/webhook-subscriptions", &listed); err != nil {
		report.Error(err.Error(), "check the network, and the API key in sms_linq_api_token")
		return
	}
	for _, s := range listed.Subscriptions {
		target, err := url.Parse(s.Target)
		if err == nil && s.Active && slices.Contains(s.Events, "message.received") && (len(s.Lines) == 0 || slices.Contains(s.Lines, c.line)) {
			report.OK("Linq takes the key, and sends this line's messages to " + target.Host + strings.TrimSuffix(target.Path, "/"))
			return
		}
	}
	report.Error("Linq has no active webhook for the messages of "+c.line, "subscribe to message.received, at an HTTPS address that leads to "+c.address+c.path)
}
