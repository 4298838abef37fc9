package remote

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
)

// What Incoming.Unhandled says.
const (
	EditNotice    = "I don't act on edits. Send it as a new message."
	KindNotice    = "I can't read this kind of message. Send text, a photo, a file or a voice note."
	ExpiredNotice = "That button has expired. Ask again, or type the command."
)

var (
	command = regexp.MustCompile(`^!\pL`)
	// A command that was copied from one of our messages arrives styled.
	styledCommand = regexp.MustCompile("^[`*]+(!\\pL[^`*\n]*)[`*]+([^`*\n]*)$")
)

// IsCommand reports whether text has the form of a chat command.
func IsCommand(text string) bool { return command.MatchString(text) }

// ForUs returns the message, ready for the inbox, or nothing if it is a group's own chatter.
// Its text is without our name, and mentioned says whether that was there.
func ForUs(in channels.Incoming, mentioned bool) []channels.Incoming {
	in.Text = styledCommand.ReplaceAllString(strings.TrimSpace(in.Text), "$1$2")
	if in.Group && !mentioned && in.ReplyTo == "" && !IsCommand(in.Text) {
		return nil
	}
	if in.Text == "" && len(in.Files) == 0 && in.Quote == "" && in.Unhandled == "" {
		if mentioned { // nothing but our name
			in.Text = "!help"
		} else {
			in.Unhandled = KindNotice
		}
	}
	return []channels.Incoming{in}
}

// OpenFile opens a file for Send, and returns its size.
func OpenFile(file *artifacts.File) (*os.File, int64, error) {
	data, err := os.Open(file.Path)
	if err != nil {
		return nil, 0, &channels.SendError{Permanent: errors.Is(err, fs.ErrNotExist), Err: err}
	}
	info, err := data.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, data.Close())
	}
	return data, info.Size(), nil
}

// EmptyFileNotice stands in for an empty file, which most services refuse.
func EmptyFileNotice(message channels.Outgoing) channels.Outgoing {
	const maxCaption = 800
	text := markup.Shorten(message.File.Caption, maxCaption) + "\n" + message.File.Name + " is an empty file."
	return channels.Outgoing{Address: message.Address, Text: strings.TrimSpace(text), Plain: true}
}
