package channels

import (
	"errors"
	"time"

	"github.com/calciforge/calciforge/artifacts"
)

// MaxTextSize is the longest message that is taken, and TextTooLong the answer to a longer one.
const (
	MaxTextSize = 1 << 20
	TextTooLong = "The message is longer than 1 MiB, so it was not run. Send it as a file."
)

// Address is a conversation on a channel.
type Address struct {
	Chat   string `json:"chat"`
	Thread string `json:"thread,omitempty"` // a topic or thread, in a group a scope of its own
}

// Incoming is a message from a person. In a group, a channel passes on only those that are
// meant for us: a mention, a reply to us, or a command.
type Incoming struct {
	// ID is unique within the channel for ever, and the same when the service delivers it again.
	ID     string
	Sender string
	// SenderAlias is a second id of the same account, tried if Sender is nobody's.
	SenderAlias string
	Address     Address
	Group       bool

	// Text is Markdown, without our mention. A command starts with "!", whatever the service's
	// own prefix is. A tapped button arrives as the Command that it was sent with.
	Text  string
	Files []RemoteFile

	// ReplyTo is the id, as Send returns ids, of our message that this one replies to.
	ReplyTo string
	// Quote is the text that this message replies to, whoever wrote it.
	Quote string

	// Album is shared by the messages that together carry one set of files.
	Album string
	// Full means that the text is so long that the client may have split it, and more may follow.
	Full bool
	// Unhandled is a sentence that explains why the message cannot be used, such as that it is
	// an edit. It is sent as the answer, and no agent runs.
	Unhandled string

	// Target overrides the person's selections for this message alone.
	Target Target
}

// Target names where a message goes. Empty fields leave the person's own selection.
type Target struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Script means that a program waits for the answer, which then comes without a label.
	Script bool `json:"script,omitempty"`
}

// RemoteFile is a file that is still with the service.
type RemoteFile struct {
	Ref   string `json:"ref"` // what Fetch needs; it is stored, so it holds no credential
	Name  string `json:"name,omitempty"`
	MIME  string `json:"mime,omitempty"`
	Size  int64  `json:"size,omitempty"` // 0 if unknown
	Voice bool   `json:"voice,omitempty"`
}

// Outgoing is one message, ready for the service: either text or a file.
type Outgoing struct {
	Address Address
	Text    string // within the channel's limit, and in its format unless Plain
	Plain   bool   // Text holds no markup
	Buttons []Button
	File    *artifacts.File // its Caption is plain text
	About   About
}

// Button sends a command when it is tapped.
type Button struct {
	Label   string `json:"label"`
	Command string `json:"command"` // such as "!approve k3x9"
}

// About tells channels whose clients are programs what a message is part of.
type About struct {
	// Source is the Incoming.ID that this answers, and Identity its sender.
	Source   string `json:"source,omitempty"`
	Identity string `json:"identity,omitempty"`

	Turn    int64  `json:"turn,omitempty"`
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`

	// Outcome is "" for a notice along the way, else one of the outcomes below.
	Outcome Outcome `json:"outcome,omitempty"`
	// Class is the kind of failure.
	Class string `json:"class,omitempty"`
	// Approval is the id of the request that this message puts to the person.
	Approval string `json:"approval,omitempty"`
	// Last marks the end of all that Source has led to.
	Last bool `json:"last,omitempty"`
}

// Outcome is how a message ended.
type Outcome string

// Every accepted message ends in one of these.
const (
	Answered    Outcome = "answered"
	Failed      Outcome = "failed"
	Stopped     Outcome = "stopped"
	Interrupted Outcome = "interrupted"
)

// SendError is a refusal by the service that says what to do next.
type SendError struct {
	RetryAfter time.Duration // wait this long, then send it again
	BadMarkup  bool          // send it again as plain text
	Permanent  bool          // this message can never be sent, or edited, as it is
	Err        error
}

func (e *SendError) Error() string { return e.Err.Error() }
func (e *SendError) Unwrap() error { return e.Err }

// ErrAway means that nobody is there to take the message. It waits for Inbox.Wake.
var ErrAway = errors.New("nobody is connected to this conversation")
