// Package telegram connects a Telegram bot, by long polling the Bot API.
package telegram

import (
	"log/slog"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/recent"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

// Limits of the Bot API.
const (
	maxText    = 4096
	maxCaption = 1024
	maxPhoto   = 10 << 20
	maxUpload  = 50 << 20
)

type settings struct {
	// BotToken is the token from @BotFather. It is required.
	BotToken config.Credential `toml:"bot_token"`
	// APIURL is the Bot API server, Telegram's own by default.
	APIURL string `toml:"api_url"`
}

func (s *settings) Defaults() { s.APIURL = "https://api.telegram.org" }

type channel struct {
	api      *client
	log      *slog.Logger
	buttons  bool
	commands *recent.Map[string]   // those too long for a button, by their digest
	forums   *recent.Map[struct{}] // by chat
}

var (
	_ channels.Editor  = (*channel)(nil)
	_ channels.Typist  = (*channel)(nil)
	_ channels.Fetcher = (*channel)(nil)
)

// New is the channels.Factory for Telegram.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	var s settings
	cfg.Decode(&s)
	if cfg.Enabled && !s.BotToken.IsSet() {
		cfg.Errorf("bot_token_file", "is required: name a file that holds the token from @BotFather, or set bot_token")
	}
	return &channel{
		api: newClient(remote.BaseURL(cfg.Table, "api_url", s.APIURL), s.BotToken), log: log, buttons: cfg.UIMode != "text",
		commands: recent.New[string](), forums: recent.New[struct{}](),
	}
}

func (c *channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{
		SenderIsChat: true,
		Text:         markup.Target{Format: markup.TelegramHTML, MaxLength: maxText},
		Buttons:      c.buttons,
		MaxFileSize:  maxUpload,
		EditInterval: 1500 * time.Millisecond, // Telegram allows a chat about one message a second
	}
}
