// Package discord connects a Discord bot, through the Gateway and the HTTP API.
package discord

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/recent"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

const (
	maxText   = 2000
	maxUpload = 10 << 20
	// Discord blocks clients that do not name themselves in this form.
	userAgent = "DiscordBot (https://github.com/calciforge/calciforge, 1)"
)

type settings struct {
	// BotToken is the token from the application's Bot page. It is required.
	BotToken config.Credential `toml:"bot_token"`
	// MessageContent asks for the privileged intent, without which a server's messages come
	// empty unless they mention the bot. It is off by default.
	MessageContent bool `toml:"message_content"`
	// APIURL is the HTTP API, Discord's own by default.
	APIURL string `toml:"api_url"`
}

func (s *settings) Defaults() { s.APIURL = "https://discord.com/api/v10" }

type channel struct {
	http           remote.Client
	base           string
	token          *remote.Token
	messageContent bool
	log            *slog.Logger
	started        time.Time
	commands       *recent.Map[string] // those too long for a button, by their digest
}

var (
	_ channels.Editor     = (*channel)(nil)
	_ channels.Typist     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for Discord.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	var s settings
	cfg.Decode(&s)
	return &channel{
		http: remote.NewClient(), base: remote.BaseURL(cfg.Table, "api_url", s.APIURL),
		token:          remote.RequireToken(cfg.Table, "bot_token", s.BotToken, "the token from the application's Bot page"),
		messageContent: s.MessageContent, log: log, started: time.Now(), commands: recent.New[string](),
	}
}

func (*channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{
		Text:         markup.Target{Format: markup.Discord, MaxLength: maxText},
		SenderIsChat: true,
		Buttons:      true,
		MaxFileSize:  maxUpload,
		EditInterval: 1500 * time.Millisecond,
	}
}

var userID = regexp.MustCompile(`^\d+$`)

func (*channel) Normalize(typed string) (string, error) {
	if id := strings.Trim(typed, "<@!> "); userID.MatchString(id) {
		return id, nil
	}
	return "", fmt.Errorf(`must be a Discord user ID, which is a number, not %q: in Developer Mode, a profile's menu has "Copy User ID"`, typed)
}

// call makes one request, and decodes the answer into result unless that is nil.
func (c *channel) call(ctx context.Context, method, path string, body remote.Body, result any) error {
	token, err := c.token.Get()
	if err != nil {
		return err
	}
	response, err := c.http.Call(ctx, remote.Request{
		Method: method, URL: c.base + path, Body: body,
		Header: map[string]string{"Authorization": "Bot " + token, "User-Agent": userAgent},
	})
	switch {
	case err != nil:
		return fmt.Errorf("calling Discord: %w", err)
	case !response.OK():
		return c.refusal(response)
	case result == nil:
		return nil
	}
	return json.Unmarshal(response.Body, result)
}

func (c *channel) get(ctx context.Context, path string, result any) error {
	return remote.Patiently(ctx, func() error { return c.call(ctx, http.MethodGet, path, remote.Body{}, result) })
}

func (c *channel) refusal(response remote.Response) error {
	var answer struct {
		Message    string
		RetryAfter float64 `json:"retry_after"` // finer than the header
	}
	_ = json.Unmarshal(response.Body, &answer)
	failure := response.Refuse("Discord", answer.Message)
	if response.Status == http.StatusUnauthorized {
		return c.token.Refused(failure.Err)
	}
	if answer.RetryAfter > 0 {
		failure.RetryAfter = time.Duration(answer.RetryAfter * float64(time.Second))
	}
	// A page in place of Discord's own answer is from a proxy, and says nothing of this message.
	failure.Permanent = failure.Permanent && (answer.Message != "" || response.Status == http.StatusRequestEntityTooLarge)
	return failure
}
