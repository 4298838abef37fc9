// Package signal connects a Signal account, through the HTTP interface of signal-cli's daemon.
package signal

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/phone"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

const (
	maxText = 2000
	// A file travels in base64, and signal-cli's JSON parser takes strings of 20 million characters.
	maxUpload = 14 << 20
	// directOnly is the signal_group_id that leaves all groups out.
	directOnly = "dm"
)

type settings struct {
	// URL is where `signal-cli daemon --http` listens. It is required.
	URL string `toml:"signal_cli_url"`
	// Account is the bot's own phone number. It is required.
	Account config.ID `toml:"signal_account"`
	// Allowed narrows who is heard to these numbers or UUIDs. By default every identity is.
	Allowed []config.ID `toml:"allowed_numbers"`
	// Group is the one group to hear, or "dm" for direct chats alone. By default all are heard.
	Group string `toml:"signal_group_id"`
	// IgnoreAttachments keeps people's files from agents. It is off by default.
	IgnoreAttachments bool `toml:"signal_ignore_attachments"`
	// IgnoreStories is accepted for Calciforge's sake. Stories are always ignored.
	IgnoreStories bool `toml:"signal_ignore_stories"`
}

type channel struct {
	settings
	http    remote.Client
	account string
	allowed phone.AllowList
	log     *slog.Logger

	// unstored is what signal-cli has handed over, and will never offer again. Only Run uses it.
	unstored []channels.Incoming
}

var (
	_ channels.Typist     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for Signal.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	c := &channel{http: remote.NewClient(), log: log}
	cfg.Decode(&c.settings)
	cfg.Require("signal_cli_url", "signal_account")
	c.URL, c.Group = remote.BaseURL(cfg.Table, "signal_cli_url", c.URL), strings.TrimSpace(c.Group)
	if strings.EqualFold(c.Group, directOnly) {
		c.Group = directOnly
	}
	c.allowed = phone.NewAllowList(cfg.Table, "allowed_numbers", c.Allowed, c.Normalize)
	var err error
	if c.account, err = phone.Normalize(string(c.Account)); err != nil {
		cfg.Errorf("signal_account", "%v", err)
	}
	if cfg.Has("signal_ignore_stories") && !c.IgnoreStories {
		cfg.Warnf("signal_ignore_stories", "has no effect, since stories are always ignored: remove it")
	}
	for _, key := range []string{"zeroclaw_endpoint", "zeroclaw_auth_token", "webhook_listen", "webhook_path", "webhook_secret"} {
		if cfg.Has(key) {
			cfg.Errorf(key, "is not supported: remove it, and point signal_cli_url at signal-cli's daemon")
		}
	}
	return c
}

func (*channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{Text: markup.Target{Format: markup.Styled, MaxLength: maxText}, MaxFileSize: maxUpload, SenderIsChat: true}
}

// Normalize takes a phone number or an account's UUID.
func (*channel) Normalize(typed string) (string, error) {
	if id, err := uuid.Parse(strings.TrimPrefix(strings.ToLower(typed), "uuid:")); err == nil {
		return id.String(), nil
	}
	return phone.Normalize(typed)
}

// Codes of signal-cli's errors.
const (
	codeUserError    = -1
	codeUntrustedKey = -4
	codeRateLimit    = -5
)

type rpcError struct {
	Code    int
	Message string
	Data    struct {
		Response struct {
			Results []struct {
				Type              string
				RetryAfterSeconds int64
			}
		}
	}
}

// call runs a command for our account, and decodes its result unless that is nil.
func (c *channel) call(ctx context.Context, method string, params remote.Object, result any) error {
	params["account"] = c.account
	response, err := c.http.Call(ctx, remote.Request{
		Method: http.MethodPost, URL: c.URL + "/api/v1/rpc",
		Body: remote.JSON(remote.Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
	})
	if err != nil {
		return fmt.Errorf("calling signal-cli: %w", err)
	} else if !response.OK() {
		failure := response.Refuse("signal-cli", "")
		failure.Permanent = response.Status == http.StatusRequestEntityTooLarge // all else is the wrong server
		return failure
	}
	answer := struct {
		Result any
		Error  *rpcError
	}{Result: result}
	if err := json.Unmarshal(response.Body, &answer); err != nil || answer.Error == nil {
		return err
	}
	return answer.Error.advice()
}

// advice looks at each recipient's result, since a network failure has the code of a user's error.
func (e *rpcError) advice() error {
	const defaultWait = time.Minute
	failure := &channels.SendError{
		Permanent: e.Code == codeUserError || e.Code == codeUntrustedKey || strings.Contains(e.Message, "AttachmentInvalid"),
		BadMarkup: strings.HasPrefix(e.Message, "Invalid style") || strings.HasPrefix(e.Message, "Invalid textStyle"),
	}
	reasons := []string{e.Message}
	for _, result := range e.Data.Response.Results {
		if !slices.Contains(reasons, result.Type) {
			reasons = append(reasons, result.Type)
		}
		failure.RetryAfter = max(failure.RetryAfter, time.Duration(result.RetryAfterSeconds)*time.Second)
	}
	if failure.RetryAfter == 0 && (e.Code == codeRateLimit || slices.Contains(reasons, "RATE_LIMIT_FAILURE")) {
		failure.RetryAfter = defaultWait
	}
	if failure.RetryAfter > 0 || slices.Contains(reasons, "NETWORK_FAILURE") {
		failure.Permanent = false
	}
	failure.Err = &remote.Refusal{Service: "signal-cli", Status: http.StatusOK, Reason: strings.Join(reasons, ": ")}
	return failure
}
