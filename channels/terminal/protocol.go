// Package terminal is the channel behind `calciforge chat` and `calciforge ask`: lines of JSON
// over a unix socket in the state directory.
package terminal

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

const (
	protocolVersion = 1
	socketName      = "control.sock"
	// The cookie proves that a client can read the state directory. A sandbox can hide a file
	// from an agent where it cannot hide a socket.
	cookieName = "control.cookie"
	// maxSocketPath is the shortest limit among the systems that we run on.
	maxSocketPath = 103
)

// hello is a client's first line.
type hello struct {
	Version int    `json:"version"`
	Cookie  string `json:"cookie"`
	Yield   bool   `json:"yield,omitempty"` // a daemon asks a terminal to give up the state

	NeedsDaemon bool `json:"needs_daemon,omitempty"`

	Config       string `json:"config"`
	Identity     string `json:"identity"` // "" is the first operator
	Conversation string `json:"conversation"`
	Adopts       bool   `json:"adopts"` // it shows the answers of clients that have gone
}

// welcome answers hello.
type welcome struct {
	Refusal  string   `json:"refusal,omitempty"`
	Identity string   `json:"identity,omitempty"`
	History  []string `json:"history,omitempty"`
}

// request is any later line from a client.
type request struct {
	Message *Message `json:"message,omitempty"`
	Shown   int64    `json:"shown,omitempty"` // the Reply.Number that the person now has
}

// Message is what the person wrote.
type Message struct {
	ID     string          `json:"id"`
	Text   string          `json:"text"`
	Files  []string        `json:"files,omitempty"` // absolute paths
	Target channels.Target `json:"target"`
	To     string          `json:"to,omitempty"` // an identity to pass it on to, in place of an agent
}

// Event is any later line from the server.
type Event struct {
	Stored   string             `json:"stored,omitempty"` // a Message.ID
	Fault    string             `json:"fault,omitempty"`  // with Stored: why it could not be
	Note     string             `json:"note,omitempty"`   // with Stored: what the sender should know
	Reply    *Reply             `json:"reply,omitempty"`
	Progress *channels.Progress `json:"progress,omitempty"`
}

// Reply is a message for the person: text or a file.
type Reply struct {
	Number int64           `json:"number"`
	Text   string          `json:"text,omitempty"`
	File   *artifacts.File `json:"file,omitempty"`
	About  channels.About  `json:"about"`
}

// withSocketPath calls use with a name for the socket that is short enough to bind or dial.
func withSocketPath[T any](stateDir string, use func(path string) (T, error)) (none T, err error) {
	if path := filepath.Join(stateDir, socketName); len(path) <= maxSocketPath {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "calciforge-")
	if err != nil {
		return none, fmt.Errorf("the state directory's path is too long for a socket: %w", err)
	}
	defer os.RemoveAll(short)
	if err := os.Symlink(stateDir, filepath.Join(short, "state")); err != nil {
		return none, err
	}
	return use(filepath.Join(short, "state", socketName))
}
