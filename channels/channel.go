// Package channels defines how the router talks to a chat service. A channel only translates:
// commands, approvals, rendering, splitting and retries are shared code.
package channels

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/internal/config"
)

// Terminal is the kind and the id of the channel that is always there.
const Terminal = "terminal"

// Factory makes a channel from its table. It decodes its own keys with cfg.Decode and reports
// problems with cfg.Errorf. It starts nothing, since --validate calls it too.
type Factory func(cfg config.Channel, log *slog.Logger) Channel

// Channel is one connection to a chat service.
type Channel interface {
	Capabilities() Capabilities

	// Run receives messages until ctx ends, and then returns nil. It rides out the service's
	// faults and reports them to inbox.Health. If it returns an error, it is run again later.
	Run(ctx context.Context, inbox Inbox) error

	// Send makes one attempt to send one message, and returns the service's id for it, which
	// is unique within the chat. It may be called before Run, and for several chats at once.
	// A failure that is not a *SendError is tried again with backoff.
	Send(ctx context.Context, message Outgoing) (id string, err error)
}

// Capabilities is what shared code must know to prepare messages for a channel.
type Capabilities struct {
	Text    markup.Target
	Buttons bool
	// MaxFileSize is the largest file that Send takes. With 0, files are listed as text.
	MaxFileSize int64
	// EditInterval is the least time between edits of a preview, for an Editor.
	EditInterval time.Duration
	// TrustedSenders means that a sender may be an identity's id, as on the local terminal.
	TrustedSenders bool
	// SenderIsChat means that Send takes a sender's id as an Address.Chat, and writes to them directly.
	SenderIsChat bool
}

// Inbox is the router, as one channel sees it.
type Inbox interface {
	// Receive stores messages, and with them the channel's position unless that is "".
	// Acknowledge them to the service only after it returns nil. It ignores messages that it
	// has seen, and logs and drops those of strangers.
	Receive(ctx context.Context, position string, messages ...Incoming) error
	// Position returns the last position stored, or "".
	Position(ctx context.Context) (string, error)
	// Identify returns the identity that a sender is, if any.
	Identify(sender string) (identity string, ok bool)
	// Health reports the channel's current fault in words fit for status, or nil once it clears.
	Health(fault error)
	// Wake retries at once the messages that Send turned down with ErrAway.
	Wake()
	// Commands lists the chat commands, without their prefix, for a service's own menu.
	Commands() []Command
}

// Command is an entry in a service's command menu.
type Command struct{ Name, Summary string }

// Normalizer is a Channel whose account ids can be written in several ways. Aliases and senders
// are compared in the form that it gives them.
type Normalizer interface {
	// Normalize returns the one form of an id. Its error reads on from the name of a config key.
	Normalize(id string) (string, error)
}

// Editor is a Channel that can change what it sent, and so shows replies as they are written.
type Editor interface {
	// Edit replaces a message's text and buttons. An edit that changes nothing succeeds.
	Edit(ctx context.Context, id string, message Outgoing) error
	Delete(ctx context.Context, chat Address, id string) error
}

// Typist is a Channel that can show that a reply is coming. It is called every four seconds.
type Typist interface {
	Typing(ctx context.Context, chat Address) error
}

// Watcher is a Channel that shows progress in its own way. Watch must not block.
type Watcher interface {
	Watch(chat Address, progress Progress)
}

// Progress is a step of a running turn: more text, or a new activity.
type Progress struct {
	Turn     int64  `json:"turn"`
	Agent    string `json:"agent"`
	Delta    string `json:"delta,omitempty"`
	Activity string `json:"activity,omitempty"`
}

// Fetcher is a Channel that receives files. They are fetched when their turn runs.
type Fetcher interface {
	// Fetch opens a file. An artifacts.RefusedError tells the person why it cannot be had.
	Fetch(ctx context.Context, file RemoteFile) (io.ReadCloser, error)
}
