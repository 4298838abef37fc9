package discord

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	// An id starts with the milliseconds since Discord's epoch.
	epoch     = 1420070400000
	timeShift = 22

	typeDefault, typeReply = 0, 19
	flagVoiceMessage       = 1 << 13

	maxEditAge = time.Hour

	unreadableNotice = "Discord shows me only the messages that mention me. Send it again with a mention."
)

func timeOf(id string) time.Time {
	number, _ := strconv.ParseInt(id, 10, 64)
	return time.UnixMilli(number>>timeShift + epoch)
}

func firstIDAt(at time.Time) string { return strconv.FormatInt((at.UnixMilli()-epoch)<<timeShift, 10) }

type user struct {
	ID, Username string
	Bot          bool
}

type attachment struct {
	ID, Filename, URL string
	MIME              string `json:"content_type"`
	Size              int64
}

type message struct {
	ID, Content string
	Type, Flags int
	ChannelID   string `json:"channel_id"`
	GuildID     string `json:"guild_id"` // in events only
	Edited      string `json:"edited_timestamp"`
	Author      user
	Mentions    []user
	Attachments []attachment
	Stickers    []struct{}                  `json:"sticker_items"`
	ReplyTo     *message                    `json:"referenced_message"`
	Forwarded   []struct{ Message message } `json:"message_snapshots"`
}

// files also lists those of a forwarded message.
func (m message) files() []attachment {
	files := m.Attachments
	for _, snapshot := range m.Forwarded {
		files = slices.Concat(files, snapshot.Message.Attachments)
	}
	return files
}

// read returns what a message means for us. A thread is a channel with an id of its own.
func (m message) read(me string, group, update bool) []channels.Incoming {
	if m.Author.ID == "" || m.Author.Bot || m.Type != typeDefault && m.Type != typeReply {
		return nil
	}
	in := channels.Incoming{ID: m.ID, Sender: m.Author.ID, Address: channels.Address{Chat: m.ChannelID}, Group: group}
	if update {
		// A link's preview or a pin is an update too, with the time of any earlier edit.
		if edited, _ := time.Parse(time.RFC3339, m.Edited); time.Since(edited) > maxEditAge {
			return nil
		}
		in.ID, in.Unhandled = m.ID+":edit:"+m.Edited, remote.EditNotice
	}
	for _, file := range m.files() {
		in.Files = append(in.Files, channels.RemoteFile{
			Ref: m.ChannelID + "/" + m.ID + "/" + file.ID, Name: file.Filename, MIME: file.MIME, Size: file.Size, Voice: m.Flags&flagVoiceMessage != 0,
		})
	}
	if m.ReplyTo != nil {
		if in.Quote = m.ReplyTo.Content; m.ReplyTo.Author.ID == me {
			in.ReplyTo = m.ReplyTo.ID
		}
	}
	if len(m.Forwarded) > 0 { // somebody else's words are never a command
		in.Quote = m.Forwarded[0].Message.Content
	}
	if m.ReplyTo != nil && m.Content == "" && len(in.Files) == 0 {
		in.Unhandled = remote.KindNotice
		if group && len(m.Stickers) == 0 {
			in.Unhandled = unreadableNotice
		}
	}
	var mentioned bool
	in.Text, mentioned = m.text(me)
	return remote.ForUs(in, mentioned)
}

var mention = regexp.MustCompile(`<@!?(\d+)>([:,]? ?)`)

// text drops our name, and spells out other people's.
func (m message) text(me string) (text string, mentioned bool) {
	text = mention.ReplaceAllStringFunc(m.Content, func(whole string) string {
		match := mention.FindStringSubmatch(whole)
		if match[1] == me {
			mentioned = true
			return ""
		}
		if i := slices.IndexFunc(m.Mentions, func(u user) bool { return u.ID == match[1] }); i >= 0 {
			return "@" + m.Mentions[i].Username + match[2]
		}
		return whole
	})
	return text, mentioned
}

type interaction struct {
	ID, Token string
	Type      int
	ChannelID string              `json:"channel_id"`
	GuildID   string              `json:"guild_id"`
	User      user                // in a direct chat
	Member    struct{ User user } // on a server
	Data      struct {
		CustomID string `json:"custom_id"`
	}
}

func (i interaction) read(command string) channels.Incoming {
	in := channels.Incoming{
		ID: i.ID, Sender: cmp.Or(i.User.ID, i.Member.User.ID), Text: command,
		Address: channels.Address{Chat: i.ChannelID}, Group: i.GuildID != "",
	}
	if command == "" {
		in.Unhandled = remote.ExpiredNotice
	}
	return in
}
