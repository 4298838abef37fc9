// Package matrix connects a Matrix account. End-to-end encryption needs the goolm build tag.
package matrix

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/phone"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

// maxText keeps an event under its 65,536 bytes: a character takes up to three, the text goes
// both plain and as HTML, and encryption adds a third.
const maxText = 7000

type settings struct {
	// Homeserver is the address of the client API. It is required.
	Homeserver string `toml:"homeserver"`
	// AccessToken belongs to a login that nothing else uses. It is required.
	AccessToken config.Credential `toml:"access_token"`
	// Allowed narrows who is heard to these accounts. By default every identity is.
	Allowed []config.ID `toml:"allowed_users"`
	// Room is the one room to hear, as !id or #alias. By default all joined rooms are heard.
	Room string `toml:"room_id"`
}

type channel struct {
	homeserver, onlyRoom string
	token                *remote.Token
	allowed              phone.AllowList
	keyDir               string
	buttons              bool
	built                time.Time
	http                 remote.Client
	log                  *slog.Logger

	opening chan struct{} // held while shared or its users change
	shared  *session
}

var (
	_ channels.Editor     = (*channel)(nil)
	_ channels.Typist     = (*channel)(nil)
	_ channels.Fetcher    = (*channel)(nil)
	_ channels.Normalizer = (*channel)(nil)
)

// New is the channels.Factory for Matrix.
func New(cfg config.Channel, log *slog.Logger) channels.Channel {
	var s settings
	cfg.Decode(&s)
	cfg.Require("homeserver")
	c := &channel{
		homeserver: remote.BaseURL(cfg.Table, "homeserver", s.Homeserver), onlyRoom: strings.TrimSpace(s.Room),
		token:  remote.RequireToken(cfg.Table, "access_token", s.AccessToken, "the access token of the bot's account"),
		keyDir: filepath.Join(cfg.StateDir, "matrix"), buttons: cfg.UIMode != "text",
		built: time.Now(), http: remote.NewClient(), log: log, opening: make(chan struct{}, 1),
	}
	c.allowed = phone.NewAllowList(cfg.Table, "allowed_users", s.Allowed, c.Normalize)
	if cfg.Has("room_id") && !roomName.MatchString(c.onlyRoom) {
		cfg.Errorf("room_id", `must be a room's id or alias, such as "!abc:example.org" or "#agents:example.org"`)
	}
	return c
}

func (c *channel) Capabilities() channels.Capabilities {
	return channels.Capabilities{
		SenderIsChat: true,
		Text:         markup.Target{Format: markup.MatrixHTML, MaxLength: maxText},
		Buttons:      c.buttons,
		MaxFileSize:  artifacts.MaxFileSize,
		EditInterval: 5 * time.Second, // an edit is a message, and Synapse allows one in five seconds after a burst
	}
}

var (
	// ASCII alone, since other letters can have an ASCII letter as their lower case.
	userID   = regexp.MustCompile(`^@[!-9;-~]+:[!-~]+$`)
	roomName = regexp.MustCompile(`^(![!-~]+|#\S+:[!-~]+)$`)
)

// Normalize takes a user id in any letter case, with or without its @.
func (*channel) Normalize(typed string) (string, error) {
	user := "@" + strings.TrimPrefix(strings.TrimSpace(typed), "@")
	if !userID.MatchString(user) {
		return "", fmt.Errorf(`must be a Matrix id, such as "@owner:example.org", not %q`, typed)
	}
	return strings.ToLower(user), nil
}
