package telegram

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/entities"
	"github.com/calciforge/calciforge/channels/internal/recent"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/markup"
)

const (
	// Clients cut a long paste at a break that may lie anywhere in the second half of the limit.
	fullText = maxText / 2
	// The rest of a paste is dated within this many seconds.
	pasteSeconds = 2
	maxAlbum     = 10
)

var slashCommand = regexp.MustCompile(`^/(\w+)(?:@(\w+))?(?:\s|$)`)

// reader turns updates into messages for the router.
type reader struct {
	*channel
	me    user
	known map[string]bool // command names

	// In a group only one message of an album or a split paste mentions us.
	albums *recent.Map[album]
	pastes *recent.Map[int64] // when each sender's last full message was sent
}

type album struct {
	ours bool
	held []channels.Incoming // those that came before the mention
}

func newReader(c *channel, me user, commands []channels.Command) *reader {
	r := &reader{channel: c, me: me, known: map[string]bool{}, albums: recent.New[album](), pastes: recent.New[int64]()}
	for _, command := range commands {
		r.known[command.Name] = true
	}
	return r
}

func (r *reader) read(u update) []channels.Incoming {
	switch {
	case u.Message != nil && !u.Message.isEvent():
		return r.readMessage(u.Message)
	case u.Edited != nil:
		return r.readEdit(u.Edited)
	case u.Tap != nil && u.Tap.Message != nil:
		return r.readTap(u.Tap)
	}
	return nil
}

// envelope names a message by its own id, since update ids come round again.
func (r *reader) envelope(m *message) channels.Incoming {
	in := channels.Incoming{
		ID:      fmt.Sprintf("%d:%d:%d", r.me.ID, m.Chat.ID, m.ID),
		Sender:  decimal(m.From.ID),
		Address: channels.Address{Chat: decimal(m.Chat.ID)},
		Group:   m.Chat.Type != "private",
	}
	if m.InTopic && m.Thread != generalTopic {
		in.Address.Thread = decimal(m.Thread)
	}
	if m.Chat.Forum {
		r.forums.Put(in.Address.Chat, struct{}{})
	}
	return in
}

func (r *reader) readTap(t *tap) []channels.Incoming {
	in := r.envelope(t.Message)
	in.ID, in.Sender = fmt.Sprintf("%d:tap:%s", r.me.ID, t.ID), decimal(t.From.ID)
	if in.Text = r.commandOf(t.Data); in.Text == "" {
		in.Unhandled = remote.ExpiredNotice
	}
	return []channels.Incoming{in}
}

// readEdit answers a change of words. Telegram also reports a moving location as edits.
func (r *reader) readEdit(m *message) []channels.Incoming {
	in := r.envelope(m)
	text, addressed := r.text(m)
	if text == "" || m.EditDate == 0 || in.Group && !addressed && !r.repliesToUs(m) {
		return nil
	}
	in.ID, in.Unhandled = in.ID+":edit:"+decimal(m.EditDate), remote.EditNotice
	return []channels.Incoming{in}
}

func (r *reader) readMessage(m *message) []channels.Incoming {
	in := r.envelope(m)
	text, addressed := r.text(m)
	in.Text, in.Files, in.Album = text, filesOf(m), m.Album
	in.Full = markup.Length(m.Text) >= fullText
	if quoted := cmp.Or(m.Quote, m.ReplyTo); quoted != nil {
		in.Quote = entities.ToMarkdown(quoted.words())
	}
	if r.repliesToUs(m) {
		in.ReplyTo = decimal(m.ReplyTo.ID)
	}
	if text == "" && len(in.Files) == 0 {
		if !addressed {
			in.Unhandled = remote.KindNotice
		} else if in.Quote == "" { // nothing but our name
			in.Text = "!help"
		}
	}
	if in.Group {
		return r.overhear(m, in, addressed || in.ReplyTo != "")
	}
	return []channels.Incoming{in}
}

// repliesToUs leaves out a topic's opening, to which all of its messages reply.
func (r *reader) repliesToUs(m *message) bool {
	return m.ReplyTo != nil && m.ReplyTo.From.ID == r.me.ID && !m.ReplyTo.isEvent()
}

// overhear returns what a group's message means for us: itself if it is ours, or if it belongs
// to an album or a paste that is.
func (r *reader) overhear(m *message, in channels.Incoming, ours bool) []channels.Incoming {
	source := in.Address.Chat + ":" + in.Address.Thread + ":" + in.Sender
	if m.Album != "" {
		a, _ := r.albums.Get(source + m.Album)
		all := slices.Concat(a.held, []channels.Incoming{in})
		if ours || a.ours {
			r.albums.Put(source+m.Album, album{ours: true})
			return all
		}
		r.albums.Put(source+m.Album, album{held: all[:min(len(all), maxAlbum)]})
		return nil
	}
	since, pasting := r.pastes.Get(source)
	if !ours && (!pasting || m.Text == "" || m.Date-since > pasteSeconds) {
		return nil
	}
	if in.Full {
		r.pastes.Put(source, m.Date)
	} else if pasting {
		r.pastes.Put(source, 0)
	}
	return []channels.Incoming{in}
}

// text returns a message as Markdown without our name, and whether it calls on us.
func (r *reader) text(m *message) (text string, addressed bool) {
	raw, marks := m.words()
	if m.Forwarded && raw != "" { // somebody else's words are never a command
		return "Forwarded message:\n" + entities.ToMarkdown(raw, marks), false
	}
	words := entities.New(raw, marks)
	mentioned := words.DropMention("@" + r.me.Username)
	text, addressed = r.command(strings.TrimSpace(words.Plain()))
	// A command that was copied from one of our messages arrives styled, and must work all the same.
	const longestPick = 3
	if !addressed || words.HasBlock() || len(strings.Fields(text)) > longestPick && !words.StartsStyled() {
		text, addressed = r.command(strings.TrimSpace(words.Markdown()))
	}
	return text, mentioned || addressed
}

// command rewrites Telegram's /word as ours. An unknown word may be the agent's, and stays.
func (r *reader) command(text string) (rewritten string, addressed bool) {
	match := slashCommand.FindStringSubmatch(text)
	if match == nil {
		return text, remote.IsCommand(text)
	}
	name, bot := strings.ToLower(match[1]), match[2]
	rest := text[len(strings.TrimSpace(match[0])):]
	switch {
	case bot != "" && !strings.EqualFold(bot, r.me.Username):
		return text, false
	case name == "start":
		return "!help", true
	case r.known[name]:
		return "!" + name + rest, true
	}
	return "/" + match[1] + rest, bot != ""
}

func filesOf(m *message) []channels.RemoteFile {
	type kind struct {
		file       *file
		name, mime string
	}
	kinds := []kind{
		{m.Document, "file", ""},
		{m.Voice, "voice.ogg", "audio/ogg"},
		{m.Audio, "audio", ""},
		{m.Video, "video.mp4", "video/mp4"},
		{m.VideoNote, "video.mp4", "video/mp4"},
	}
	if len(m.Photo) > 0 { // its sizes, the largest last
		kinds = append(kinds, kind{&m.Photo[len(m.Photo)-1], "photo.jpg", "image/jpeg"})
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.file != nil })
	if i < 0 {
		return nil
	}
	k := kinds[i]
	return []channels.RemoteFile{{
		Ref: k.file.ID, Name: cmp.Or(k.file.Name, k.name), MIME: cmp.Or(k.file.MIME, k.mime),
		Size: k.file.Size, Voice: k.file == m.Voice,
	}}
}
