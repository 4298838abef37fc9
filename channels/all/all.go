// Package all lists every kind of channel.
package all

import (
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/discord"
	"github.com/calciforge/calciforge/channels/matrix"
	"github.com/calciforge/calciforge/channels/mock"
	"github.com/calciforge/calciforge/channels/signal"
	"github.com/calciforge/calciforge/channels/slack"
	"github.com/calciforge/calciforge/channels/sms"
	"github.com/calciforge/calciforge/channels/telegram"
	"github.com/calciforge/calciforge/channels/whatsapp"
)

// Kinds returns the factories by the name that a config's kind key uses.
func Kinds() map[string]channels.Factory {
	return map[string]channels.Factory{
		"telegram": telegram.New,
		"matrix":   matrix.New,
		"slack":    slack.New,
		"discord":  discord.New,
		"signal":   signal.New,
		"sms":      sms.New,
		"whatsapp": whatsapp.New,
		"mock":     mock.New,
	}
}
