// Package whatsapp connects a WhatsApp account as a linked device. The connection itself needs
// the whatsapp build tag, because it links GPL code.
package whatsapp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/phone"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
)

const (
	maxText    = 4096
	maxCaption = 1024
	ignore     = "ignore"
)

type settings struct {
	// Allowed narrows who is heard to these numbers. By default every identity is.
	Allowed []config.ID `toml:"allowed_numbers"`
	// PairPhone is the account's own number, to link by a typed code. The default is a QR code.
	PairPhone config.ID `toml:"whatsapp_pair_phone"`
	// DirectPolicy and GroupPolicy turn those chats off with "ignore". The default is "allowlist".
	DirectPolicy string `toml:"whatsapp_dm_policy"`
	GroupPolicy  string `toml:"whatsapp_group_policy"`
	// SelfChat hears the account's chat with itself. It is off by default.
	SelfChat bool `toml:"whatsapp_self_chat_mode"`
	// DirectPatterns, if set, are how a direct message must address us.
	DirectPatterns []string `toml:"whatsapp_dm_mention_patterns"`
	// GroupPatterns are further ways to address us in a group.
	GroupPatterns []string `toml:"whatsapp_group_mention_patterns"`
	// MentionOnly is accepted for Calciforge's sake. A group is always heard only when it addresses us.
	MentionOnly bool `toml:"whatsapp_mention_only"`
}

type channel struct {
	settings
	link                    link
	allowed                 phone.AllowList
	directNames, groupNames []*regexp.Regexp
	qrFile                  string
	log                     *slog.Logger
}

var (
	_ channels.Typist     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for WhatsApp.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	c := build(cfg, log, newLink)
	if c.link == nil {
		cfg.Errorf("kind", `"whatsapp" is not in this build, because it links GPL code: build with -tags goolm,whatsapp`)
	}
	return c
}

func build(cfg config.Channel, log *slog.Logger, newLink func(store, pairPhone string, log *slog.Logger) link) *channel {
	files := filepath.Join(cfg.StateDir, "whatsapp", url.PathEscape(cfg.ID))
	c := &channel{qrFile: files + "-qr.txt", log: log}
	cfg.Decode(&c.settings)
	c.allowed = phone.NewAllowList(cfg.Table, "allowed_numbers", c.Allowed, c.Normalize)
	c.directNames = patterns(cfg.Table, "whatsapp_dm_mention_patterns", c.DirectPatterns)
	c.groupNames = patterns(cfg.Table, "whatsapp_group_mention_patterns", c.GroupPatterns)
	pairPhone, err := phone.Normalize(string(c.PairPhone))
	if err != nil && cfg.Has("whatsapp_pair_phone") {
		cfg.Errorf("whatsapp_pair_phone", "%v", err)
	}
	for key, policy := range map[string]string{"whatsapp_dm_policy": c.DirectPolicy, "whatsapp_group_policy": c.GroupPolicy} {
		if policy == "all" {
			cfg.Warnf(key, `is taken as "allowlist", since only identities are heard`)
		} else if cfg.Has(key) && policy != "allowlist" && policy != ignore {
			cfg.Errorf(key, `must be "allowlist" or "ignore"`)
		}
	}
	if cfg.Has("whatsapp_mention_only") && !c.MentionOnly {
		cfg.Warnf("whatsapp_mention_only", "has no effect, since a group is heard only when it addresses the bot: remove it")
	}
	cfg.Inert("whatsapp_session_path", "whatsapp_pair_code", "whatsapp_mode")
	for _, key := range []string{"zeroclaw_endpoint", "zeroclaw_auth_token", "webhook_listen", "webhook_path", "webhook_secret"} {
		if cfg.Has(key) {
			cfg.Errorf(key, "is not supported: remove it, since this channel links to WhatsApp itself")
		}
	}
	c.link = newLink(files+".db", pairPhone, log)
	return c
}

func patterns(table *config.Table, key string, sources []string) (compiled []*regexp.Regexp) {
	for _, source := range sources {
		if pattern, err := regexp.Compile("(?i)" + source); err != nil {
			table.Errorf(key, "must hold regular expressions: %v", err)
		} else {
			compiled = append(compiled, pattern)
		}
	}
	return compiled
}

func (*channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{
		SenderIsChat: true,
		Text:         markup.Target{Format: markup.Styled, MaxLength: maxText},
		MaxFileSize:  artifacts.MaxFileSize,
	}
}

var hiddenID = regexp.MustCompile(`(?i)^\s*(?:lid:(\d+)|(\d+)@lid)\s*$`)

// Normalize takes a phone number, or the id that WhatsApp shows in place of a hidden one.
func (*channel) Normalize(typed string) (string, error) {
	if match := hiddenID.FindStringSubmatch(typed); match != nil {
		return "lid:" + match[1] + match[2], nil
	}
	return phone.Normalize(typed)
}

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	remote.Keep(ctx, inbox, func() error {
		defer os.Remove(c.qrFile)
		return c.link.connect(ctx, connection{c, ctx, inbox})
	})
	return nil
}

// connection is the listener of one connection.
type connection struct {
	*channel
	ctx   context.Context
	inbox channels.Inbox
}

// showQR keeps the code out of the log and status, since whoever scans it links their account.
func (c connection) showQR(drawing string) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(c.qrFile), 0o700), atomicfile.Write(c.qrFile, []byte(drawing), 0o600)); err != nil {
		return err
	}
	c.inbox.Health(fmt.Errorf("not linked yet: run `cat %s`, and scan the code under Linked devices in WhatsApp", c.qrFile))
	return nil
}

func (c connection) showCode(code string) {
	c.inbox.Health(fmt.Errorf("not linked yet: under Linked devices in WhatsApp, choose to link with a phone number, and type %s", code))
}

func (c connection) connected() { c.inbox.Health(nil) }

func (c connection) receive(m message) error {
	messages := c.read(m)
	if len(messages) == 0 {
		return nil
	}
	if err := c.inbox.Receive(c.ctx, "", messages...); err != nil {
		return fmt.Errorf("storing a message: %w", err)
	}
	return nil
}

// Check implements checkup.Checker. It never connects, which would cut a daemon off.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	switch account, err := c.link.account(ctx); {
	case err != nil:
		report.Error("the link's keys cannot be read: "+err.Error(), "restore them from a backup, or delete the file and link again")
	case account == "":
		report.Warn("no WhatsApp account is linked", "start the daemon, and do what `calciforge status` says")
	default:
		report.OK("linked to " + account)
	}
}
