package slack

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

// Slack cuts a message of over 4,000 characters in two, at a break.
const fullText = 3500

// message is an event, or an entry of a history.
type message struct {
	Type, Subtype, Channel, User, Text, TS string

	BotID      string `json:"bot_id"`
	Thread     string `json:"thread_ts"`
	ParentUser string `json:"parent_user_id"`
	LastReply  string `json:"latest_reply"`
	Edited     struct{ TS string }
	Files      []struct {
		ID, Name, Mimetype, Subtype string
		Size                        int64
	}
	Attachments []struct {
		Text    string
		IsShare bool `json:"is_share"`
	}

	// Of an edit.
	Message  *message
	Previous *message `json:"previous_message"`
}

// payload is what an envelope holds: an event or a tap.
type payload struct {
	Type          string
	Event         message
	Message       message
	User, Channel struct{ ID string }
	Actions       []struct {
		Value string
		TS    string `json:"action_ts"`
	}
}

// reader turns Slack's messages into the router's.
type reader struct {
	Me string `json:"user_id"`
}

// spoken are the subtypes of message that a person writes.
var spoken = []string{"", "file_share", "thread_broadcast", "me_message"}

func timeOf(ts string) time.Time {
	sinceEpoch, err := time.ParseDuration(ts + "s")
	if err != nil {
		return time.Time{}
	}
	return time.Unix(0, 0).Add(sinceEpoch)
}

func (r reader) readEnvelope(e envelope) (at time.Time, messages []channels.Incoming) {
	var p payload
	_ = json.Unmarshal(e.Payload, &p) // other kinds of event give these fields other types
	switch m := p.Event; {
	case p.Type == "block_actions" && len(p.Actions) > 0:
		in := channels.Incoming{
			ID: "tap:" + p.User.ID + ":" + p.Actions[0].TS, Sender: p.User.ID, Text: p.Actions[0].Value,
			Address: addressOf(p.Channel.ID, p.Message), Group: !isDirect(p.Channel.ID),
		}
		return timeOf(p.Actions[0].TS), []channels.Incoming{in}
	case m.Subtype == "message_changed":
		return timeOf(m.TS), r.readEdit(m)
	case m.Type == "message" || m.Type == "app_mention" && m.Edited.TS == "":
		return timeOf(m.TS), r.readMessage(m)
	}
	return at, nil
}

func isDirect(channel string) bool { return strings.HasPrefix(channel, "D") }

// addressOf says where the answer goes. In a channel that is always a thread.
func addressOf(channel string, m message) channels.Address {
	thread := cmp.Or(m.Thread, m.TS)
	if isDirect(channel) && thread == m.TS {
		thread = ""
	}
	return channels.Address{Chat: channel, Thread: thread}
}

// readEdit answers a change of words. Slack also reports link previews and replies as changes.
func (r reader) readEdit(change message) []channels.Incoming {
	m := change.Message
	if m == nil || m.Edited.TS == "" || change.Previous != nil && change.Previous.Text == m.Text {
		return nil
	}
	m.Channel = change.Channel
	messages := r.readMessage(*m)
	for i := range messages {
		messages[i].ID += ":edit:" + m.Edited.TS
		messages[i].Unhandled = remote.EditNotice
	}
	return messages
}

// readMessage names a message by its place and time, which a mention's two events share.
func (r reader) readMessage(m message) []channels.Incoming {
	if m.User == "" || m.User == r.Me || m.BotID != "" || !slices.Contains(spoken, m.Subtype) {
		return nil
	}
	in := channels.Incoming{
		ID: m.Channel + ":" + m.TS, Sender: m.User,
		Address: addressOf(m.Channel, m), Group: !isDirect(m.Channel),
	}
	if m.ParentUser == r.Me {
		in.ReplyTo = m.Thread
	}
	for _, file := range m.Files {
		in.Files = append(in.Files, channels.RemoteFile{
			Ref: file.ID, Name: file.Name, MIME: file.Mimetype, Size: file.Size, Voice: file.Subtype == "slack_audio",
		})
	}
	for _, attachment := range m.Attachments {
		if attachment.IsShare {
			in.Quote, _ = r.text(attachment.Text)
		}
	}
	var mentioned bool
	in.Text, mentioned = r.text(m.Text)
	messages := remote.ForUs(in, mentioned)
	if !in.Group && markup.Length(in.Text) >= fullText {
		messages[0].Full = true
		messages[0].Text += "\n" // the break that Slack dropped
	}
	return messages
}

var (
	reference = regexp.MustCompile(`<([^<>|]+)(?:\|([^<>]*))?>([:,]? ?)`)
	scheme    = regexp.MustCompile(`^[a-z]+:(//)?`)
	unescape  = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace
)

// text returns a message as Markdown without our name, and whether that was there.
func (r reader) text(raw string) (text string, mentioned bool) {
	text = reference.ReplaceAllStringFunc(raw, func(whole string) string {
		match := reference.FindStringSubmatch(whole)
		target, label, after := match[1], match[2], match[3]
		switch {
		case target == "@"+r.Me:
			mentioned = true
			return ""
		case target[0] == '!':
			return cmp.Or(label, "@"+target[1:]) + after
		case target[0] == '@' || target[0] == '#':
			return target[:1] + cmp.Or(label, target[1:]) + after
		case label == "" || label == target || label == scheme.ReplaceAllString(target, ""): // Slack made the link, as it does of main.py
			return cmp.Or(label, target) + after
		}
		return "[" + label + "](" + target + ")" + after
	})
	return unescape(text), mentioned
}
