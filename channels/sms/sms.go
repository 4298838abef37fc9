// Package sms connects a phone line of Linq, which carries SMS, RCS and iMessage. Messages come
// by webhook, and go through its Partner API, version 3.
package sms

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/mail"
	"strings"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/phone"
	"github.com/calciforge/calciforge/channels/internal/recent"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
)

// maxText is about what carriers will join into one SMS.
const maxText = 1600

const secretKey = "sms_linq_signing_secret"

type settings struct {
	// Token is Linq's API key. It is required.
	Token config.Credential `toml:"sms_linq_api_token"`
	// Secret signs the webhook's requests. It is required.
	Secret config.Credential `toml:"sms_linq_signing_secret"`
	// From is the line's phone number. It is required.
	From config.ID `toml:"sms_from_phone"`
	// Listen and Path are where the webhook is served: 127.0.0.1:18798 and /webhooks/sms by default.
	Listen string `toml:"sms_webhook_listen"`
	Path   string `toml:"sms_webhook_path"`
	// Allowed narrows who is heard to these numbers. By default every identity is.
	Allowed []config.ID `toml:"allowed_numbers"`
	// APIURL is the Partner API, Linq's own by default.
	APIURL string `toml:"api_url"`
}

func (s *settings) Defaults() {
	s.Listen, s.Path, s.APIURL = "127.0.0.1:18798", "/webhooks/sms", "https://api.linqapp.com/api/partner"
}

type channel struct {
	http          remote.Client
	base, line    string
	address, path string
	token, secret *remote.Token
	allowed       phone.AllowList
	log           *slog.Logger
	started       time.Time
	sent          *recent.Map[struct{}] // by id, to know a group's replies to us
}

var (
	_ channels.Typist     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for SMS.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	var s settings
	cfg.Decode(&s)
	cfg.Require("sms_from_phone")
	c := &channel{
		http: remote.NewClient(), base: remote.BaseURL(cfg.Table, "api_url", s.APIURL),
		address: s.Listen, path: "/" + strings.Trim(s.Path, "/ "), log: log, started: time.Now(), sent: recent.New[struct{}](),
		token:  remote.RequireToken(cfg.Table, "sms_linq_api_token", s.Token, "Linq's API key"),
		secret: remote.RequireToken(cfg.Table, secretKey, s.Secret, "the signing secret of the webhook subscription"),
	}
	c.allowed = phone.NewAllowList(cfg.Table, "allowed_numbers", s.Allowed, c.Normalize)
	var err error
	if c.line, err = phone.Normalize(string(s.From)); err != nil {
		cfg.Errorf("sms_from_phone", "%v", err)
	}
	if err := listen.Check(s.Listen, true, secretKey); err != nil {
		cfg.Errorf("sms_webhook_listen", "%v", err)
	}
	return c
}

func (*channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{Text: markup.Target{Format: markup.Plain, MaxLength: maxText}, MaxFileSize: artifacts.MaxFileSize, SenderIsChat: true}
}

// Normalize takes a phone number, or the mail address that an iMessage may come from.
func (*channel) Normalize(typed string) (string, error) {
	if address, err := mail.ParseAddress(typed); err == nil {
		return strings.ToLower(address.Address), nil
	}
	return phone.Normalize(typed)
}

// call makes one request, and decodes the answer into result unless that is nil.
func (c *channel) call(ctx context.Context, method, path string, body remote.Body, result any) error {
	token, err := c.token.Get()
	if err != nil {
		return err
	}
	response, err := c.http.Call(ctx, remote.Request{
		Method: method, URL: c.base + "/v3" + path, Body: body, Header: map[string]string{"Authorization": "Bearer " + token},
	})
	switch {
	case err != nil:
		return fmt.Errorf("calling Linq: %w", err)
	case response.OK() && result == nil:
		return nil
	case response.OK():
		return json.Unmarshal(response.Body, result)
	}
	var answer struct{ Error struct{ Message string } }
	_ = json.Unmarshal(response.Body, &answer)
	failure := response.Refuse("Linq", answer.Error.Message)
	if response.Status == http.StatusUnauthorized {
		return c.token.Refused(failure.Err)
	}
	return failure
}

func (c *channel) get(ctx context.Context, path string, result any) error {
	return remote.Patiently(ctx, func() error { return c.call(ctx, http.MethodGet, path, remote.Body{}, result) })
}
