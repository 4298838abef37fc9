// Package slack connects a Slack app, in Socket Mode.
package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

// maxText is the most that a section block holds.
const maxText = 3000

type settings struct {
	// BotToken is the Bot User OAuth Token, xoxb-…. It is required.
	BotToken config.Credential `toml:"bot_token"`
	// AppToken is an app-level token, xapp-…, with connections:write. It is required.
	AppToken config.Credential `toml:"app_token"`
	// APIURL is the Web API, Slack's own by default.
	APIURL string `toml:"api_url"`
}

func (s *settings) Defaults() { s.APIURL = "https://slack.com/api" }

type channel struct {
	http     remote.Client
	base     string
	bot, app *remote.Token
	log      *slog.Logger
	started  time.Time
}

var (
	_ channels.Editor     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for Slack.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	var s settings
	cfg.Decode(&s)
	return &channel{
		http: remote.NewClient(), base: remote.BaseURL(cfg.Table, "api_url", s.APIURL), log: log, started: time.Now(),
		bot: remote.RequireToken(cfg.Table, "bot_token", s.BotToken, "the app's Bot User OAuth Token (xoxb-…)"),
		app: remote.RequireToken(cfg.Table, "app_token", s.AppToken, "an app-level token (xapp-…)"),
	}
}

func (*channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{
		Text:         markup.Target{Format: markup.Styled, MaxLength: maxText},
		SenderIsChat: true,
		Buttons:      true,
		MaxFileSize:  artifacts.MaxFileSize,
		EditInterval: 2 * time.Second, // chat.update allows a workspace about 50 calls a minute
	}
}

var memberID = regexp.MustCompile(`^[UW][A-Z]*\d[A-Z0-9]*$|^[UW][A-Z]{8,}$`)

func (*channel) Normalize(typed string) (string, error) {
	if id := strings.ToUpper(strings.Trim(typed, "<@> ")); memberID.MatchString(id) {
		return id, nil
	}
	return "", fmt.Errorf(`must be a Slack member ID, such as "U012AB3CD", not %q: a profile's menu has "Copy member ID"`, typed)
}

// The Web API reports most failures with HTTP 200 and one of these words. Any other word is final.
var (
	tokenFaults   = []string{"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type"}
	passingFaults = []string{"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required"}
	rateFaults    = []string{"ratelimited", "rate_limited", "message_limit_exceeded"}
	markupFaults  = []string{"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"}
)

type params map[string]string

// call runs a method as the bot, and decodes the answer into result unless that is nil.
func (c *channel) call(ctx context.Context, method string, p params, result any) error {
	_, err := c.callWith(ctx, c.bot, method, p, result)
	return err
}

// callWith sends a form, which every method takes. Empty values are left out.
func (c *channel) callWith(ctx context.Context, token *remote.Token, method string, p params, result any) (http.Header, error) {
	secret, err := token.Get()
	if err != nil {
		return nil, err
	}
	values := url.Values{}
	for key, value := range p {
		if value != "" {
			values.Set(key, value)
		}
	}
	form := values.Encode()
	response, err := c.http.Call(ctx, remote.Request{
		Method: http.MethodPost, URL: c.base + "/" + method, Header: bearer(secret),
		Body: remote.Body{Data: strings.NewReader(form), Length: int64(len(form)), Type: "application/x-www-form-urlencoded"},
	})
	if err != nil {
		return nil, fmt.Errorf("calling Slack: %w", err)
	}
	if err := verdict(response, token); err != nil || result == nil {
		return response.Header, err
	}
	return response.Header, json.Unmarshal(response.Body, result)
}

func bearer(token string) map[string]string {
	return map[string]string{"Authorization": "Bearer " + token}
}

func verdict(response remote.Response, token *remote.Token) error {
	var answer struct {
		OK            bool
		Error, Needed string
	}
	if _ = json.Unmarshal(response.Body, &answer); answer.OK {
		return nil
	}
	if slices.Contains(rateFaults, answer.Error) {
		response.Status = http.StatusTooManyRequests
	}
	failure := response.Refuse("Slack", strings.TrimSpace(answer.Error+" "+answer.Needed))
	if slices.Contains(tokenFaults, answer.Error) {
		return token.Refused(failure.Err)
	}
	failure.BadMarkup = slices.Contains(markupFaults, answer.Error)
	failure.Permanent = answer.Error != "" && failure.RetryAfter == 0 && !failure.BadMarkup && !slices.Contains(passingFaults, answer.Error)
	return failure
}
