package signal

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/entities"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	groupPrefix = "group:"
	// placeholder stands in a text for each mention.
	placeholder = "\ufffc"
	// longText is the type of the attachment that holds all of a text of over 2 KiB.
	longText = "text/x-signal-plain"

	noFilesNotice = "Files are turned off on this channel, so your message was not run."
)

// event leaves out receipts, typing, stories, and the copies of what our own account sent.
type event struct {
	Account   string
	Exception *struct{ Message string }
	Envelope  struct {
		SourceNumber, SourceUUID string
		Timestamp                int64
		DataMessage              *message
		EditMessage              struct{ DataMessage *message }
	}
}

type mention struct {
	Name, Number string
	Start        int
}

type message struct {
	Message   string
	GroupInfo struct{ GroupID string }
	Quote     struct {
		ID                 int64
		AuthorNumber, Text string
	}
	Mentions   []mention
	TextStyles []struct {
		Style         string
		Start, Length int
	}
	Attachments []struct {
		ID, ContentType, Filename string
		Size                      int64
		IsVoiceNote               bool
	}
	// Kinds that are meant as a message, unlike a reaction or a change of settings.
	Sticker, Contacts, PollCreate, Payment any
}

// read names a person by their UUID, which stays when their number is hidden, shown or changed.
func (c *channel) read(data []byte) []channels.Incoming {
	var e event
	_ = json.Unmarshal(data, &e) // one odd field must not cost the message
	from := e.Envelope
	m, sender := cmp.Or(from.DataMessage, from.EditMessage.DataMessage), cmp.Or(from.SourceUUID, from.SourceNumber)
	if e.Exception != nil {
		c.log.Warn("signal-cli could not read a message", "from", sender, "error", e.Exception.Message)
	}
	if m == nil || !m.isSpoken() || from.SourceNumber == c.account || !c.hears(e, m.GroupInfo.GroupID) {
		return nil
	}
	in := channels.Incoming{
		ID: sender + ":" + strconv.FormatInt(from.Timestamp, 10), Sender: sender,
		Address: channels.Address{Chat: sender}, Quote: strings.ReplaceAll(m.Quote.Text, placeholder, ""),
	}
	if from.SourceNumber != sender {
		in.SenderAlias = from.SourceNumber
	}
	if group := m.GroupInfo.GroupID; group != "" {
		in.Address.Chat, in.Group = groupPrefix+group, true
	}
	if m.Quote.AuthorNumber == c.account {
		in.ReplyTo = strconv.FormatInt(m.Quote.ID, 10)
	}
	var mentioned bool
	in.Text, mentioned = m.text(c.account)
	if c.addFiles(&in, m); from.DataMessage == nil {
		in.Unhandled = remote.EditNotice
	}
	return remote.ForUs(in, mentioned)
}

func (m *message) isSpoken() bool {
	return m.Message != "" || len(m.Attachments) > 0 || m.Sticker != nil || m.Contacts != nil || m.PollCreate != nil || m.Payment != nil
}

func (c *channel) hears(e event, group string) bool {
	from := e.Envelope
	if e.Account != "" && e.Account != c.account || c.Group != "" && c.Group != cmp.Or(group, directOnly) {
		return false
	}
	allowed := c.allowed.Allows(from.SourceUUID) || c.allowed.Allows(from.SourceNumber)
	if !allowed && group == "" {
		c.log.Info("ignored a sender who is not in allowed_numbers", "number", from.SourceNumber, "id", from.SourceUUID)
	}
	return allowed
}

func (c *channel) addFiles(in *channels.Incoming, m *message) {
	for _, file := range m.Attachments {
		remoteFile := channels.RemoteFile{
			Ref: file.ID + " " + in.Address.Chat, Name: file.Filename, MIME: file.ContentType, Size: file.Size,
			Voice: file.IsVoiceNote || file.Filename == "" && strings.HasPrefix(file.ContentType, "audio/"),
		}
		if file.ContentType == longText {
			remoteFile.Name, remoteFile.MIME = "whole-message.txt", "text/plain"
		} else if c.IgnoreAttachments {
			if in.Text == "" {
				in.Unhandled = noFilesNotice
			}
			continue
		}
		in.Files = append(in.Files, remoteFile)
	}
}

var entityTypes = map[string]string{"BOLD": "bold", "ITALIC": "italic", "STRIKETHROUGH": "strikethrough", "MONOSPACE": "code"}

// text returns the message as Markdown without our name, and whether that was there.
func (m *message) text(account string) (text string, mentioned bool) {
	var marks []entities.Entity
	for _, style := range m.TextStyles {
		marks = append(marks, entities.Entity{Type: entityTypes[style.Style], Offset: style.Start, Length: style.Length})
	}
	text = entities.ToMarkdown(m.Message, marks)
	slices.SortFunc(m.Mentions, func(a, b mention) int { return a.Start - b.Start })
	for _, who := range m.Mentions {
		before, after, _ := strings.Cut(text, placeholder)
		if who.Number == account {
			text, mentioned = before+strings.TrimLeft(after, " ,:"), true
		} else {
			text = before + "@" + who.Name + after
		}
	}
	return text, mentioned
}
