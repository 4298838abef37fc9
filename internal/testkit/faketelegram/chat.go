package faketelegram

import (
	"context"
	"strings"
	"testing"
	"time"
)

// General is the id of a forum's first topic.
const General = 1

// Message is something that the bot sent, as it stands now.
type Message struct {
	ID          int64
	Text        string // as a person reads it; a file's caption
	HTML        string // as it was sent, or "" if that was plain
	Buttons     []Button
	File        *Upload
	LinkPreview bool
	Edits       int
	Deleted     bool

	styles string
	view   *view
}

// Button is an inline button.
type Button struct {
	Label string `json:"text"`
	Data  string `json:"callback_data"`
}

// Upload is a file that the bot sent.
type Upload struct {
	Kind string // "photo" or "document"
	Name string
	Data []byte
}

type chat struct {
	header object
	forum  bool
	lastID int64
	views  map[int64]*view // by topic, with 0 for none or General
	ours   map[int64]*Message
	theirs map[int64]object
}

// view is what the bot has put in one chat or topic.
type view struct {
	thread   int64
	messages []*Message
	typing   int
	changed  signal
}

func (ch *chat) envelope(id, thread int64, from object) object {
	message := object{"message_id": id, "date": time.Now().Unix(), "chat": ch.header, "from": from}
	if thread != 0 {
		message["message_thread_id"], message["is_topic_message"] = thread, true
	}
	return message
}

func (ch *chat) describe(m *Message) object {
	message := ch.envelope(m.ID, m.view.thread, botUser)
	if m.File != nil {
		message["caption"] = m.Text
	} else {
		message["text"] = m.Text
	}
	return message
}

// Shown returns the bot's messages in the person's chat or topic, less the deleted ones.
func (p *Person) Shown() (shown []Message) {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	for _, message := range p.view.messages {
		if !message.Deleted {
			shown = append(shown, *message)
		}
	}
	return shown
}

// Typing counts how often the person was shown that the bot is typing.
func (p *Person) Typing() int {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.view.typing
}

// Next waits for the first message that the person has not read, and marks it read.
func (p *Person) Next(ctx context.Context) (Message, error) { return p.find(ctx, "") }

// Await waits until an unread message holds text, as sent or after an edit, and marks all up
// to it read. It fails the test if none does.
func (p *Person) Await(t testing.TB, text string) Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	message, err := p.find(ctx, text)
	if err != nil {
		var shown []string
		for _, message := range p.Shown() {
			shown = append(shown, message.Text)
		}
		t.Fatalf("no new message holds %q; the chat shows %q", text, shown)
	}
	return message
}

func (p *Person) find(ctx context.Context, text string) (Message, error) {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	for ctx.Err() == nil {
		for i, message := range p.view.messages[p.read:] {
			if !message.Deleted && strings.Contains(message.Text, text) {
				p.read += i + 1
				return *message, nil
			}
		}
		changed := p.view.changed.wait()
		p.server.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.server.mu.Lock()
	}
	return Message{}, ctx.Err()
}
