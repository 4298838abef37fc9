package faketelegram

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// Person is one user in one chat or topic. In groups the bot hears everything, as it does with
// privacy mode off.
type Person struct {
	server *Server
	user   object
	chat   *chat
	view   *view
	read   int
}

// Sent is something that a person did.
type Sent struct {
	ID   int64 // of the message
	kind string
	body object
}

// Private returns a user in their own chat with the bot, whose id is theirs.
func (s *Server) Private(user int64) *Person {
	return s.join(user, 0, object{"id": user, "type": "private"})
}

// Group returns a user in a group. Real groups have negative ids.
func (s *Server) Group(id, user int64) *Person {
	return s.join(user, 0, object{"id": id, "type": "supergroup", "title": "Group"})
}

// Topic returns a user in a topic of a forum, which may be General.
func (s *Server) Topic(id, topic, user int64) *Person {
	if topic == General {
		topic = 0
	}
	return s.join(user, topic, object{"id": id, "type": "supergroup", "title": "Forum", "is_forum": true})
}

func (s *Server) join(user, thread int64, header object) *Person {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := header["id"].(int64)
	if s.chats[id] == nil {
		s.chats[id] = &chat{
			header: header, forum: header["is_forum"] == true, lastID: 1000,
			views: map[int64]*view{0: {}}, ours: map[int64]*Message{}, theirs: map[int64]object{},
		}
	}
	ch := s.chats[id]
	if ch.views[thread] == nil {
		ch.views[thread] = &view{thread: thread}
	}
	return &Person{server: s, user: object{"id": user, "is_bot": false, "first_name": "User"}, chat: ch, view: ch.views[thread]}
}

// Draft is a message that a person is about to send.
type Draft struct {
	person   *Person
	text     string
	field    string // where the text goes
	entities []object
	body     object
}

// Option adds something to a message.
type Option func(*Draft)

var detected = regexp.MustCompile(`(?:^|\s)(/\w+(?:@\w+)?|@\w+)`)

// Say sends a message. Mentions and /commands get their entities, as they do in Telegram.
// With a file, text is the caption.
func (p *Person) Say(text string, options ...Option) Sent {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.chat.lastID++
	id := p.chat.lastID
	d := Draft{person: p, text: text, field: "text", body: p.chat.envelope(id, p.view.thread, p.user)}
	if topic := p.view.thread; topic != 0 { // a topic's messages reply to its creation
		created := p.chat.envelope(topic, topic, p.user)
		created["forum_topic_created"] = object{"name": "Topic"}
		d.body["reply_to_message"] = created
	}
	for _, option := range options {
		option(&d)
	}
	d.finish()
	p.chat.theirs[id] = d.body
	return p.emit(id, "message", d.body)
}

func (d *Draft) finish() {
	for _, match := range detected.FindAllStringSubmatchIndex(d.text, -1) {
		kind := map[byte]string{'/': "bot_command", '@': "mention"}[d.text[match[2]]]
		d.entities = append(d.entities, d.entity(kind, match[2], match[3]))
	}
	slices.SortStableFunc(d.entities, func(a, b object) int { return a["offset"].(int) - b["offset"].(int) })
	if d.text != "" {
		d.body[d.field] = d.text
	}
	if len(d.entities) > 0 {
		d.body[strings.TrimPrefix(d.field+"_entities", "text_")] = d.entities
	}
}

func (d *Draft) entity(kind string, start, end int) object {
	return object{"type": kind, "offset": units(d.text[:start]), "length": units(d.text[start:end])}
}

func (p *Person) emit(id int64, kind string, body object) Sent {
	p.server.queue.push(kind, body)
	return Sent{ID: id, kind: kind, body: body}
}

// Album sends photos as one album, with the caption on the first.
func (p *Person) Album(caption string, photos ...[]byte) {
	p.server.mu.Lock()
	album := p.server.newID("album")
	p.server.mu.Unlock()
	for _, photo := range photos {
		p.Say(caption, Photo(photo), With("media_group_id", album))
		caption = ""
	}
}

// Edit changes the text of a message that the person sent.
func (p *Person) Edit(sent Sent, text string) Sent {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	d := Draft{text: text, field: "text", body: maps.Clone(sent.body)}
	delete(d.body, "entities")
	d.body["edit_date"] = time.Now().Unix()
	d.finish()
	return p.emit(sent.ID, "edited_message", d.body)
}

// Tap taps the button whose label holds label, and fails the test if there is none.
func (p *Person) Tap(t testing.TB, message Message, label string) Sent {
	t.Helper()
	i := slices.IndexFunc(message.Buttons, func(b Button) bool { return strings.Contains(b.Label, label) })
	if i < 0 {
		t.Fatalf("no button %q among %v", label, message.Buttons)
	}
	return p.TapData(message, message.Buttons[i].Data)
}

// TapData sends any callback data for a message, as an old button or a changed client can.
func (p *Person) TapData(message Message, data string) Sent {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	id := p.server.newID("tap")
	p.server.taps[id] = false
	return p.emit(message.ID, "callback_query", object{
		"id": id, "from": p.user, "chat_instance": "1", "message": p.chat.describe(&message), "data": data,
	})
}

// Answered reports whether the bot has stopped the spinner of a tap.
func (s *Server) Answered(tap Sent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taps[tap.body["id"].(string)]
}

func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprint(prefix, s.serial)
}

// With sets any field of the Bot API's Message, such as "sticker" or "forward_origin".
func With(field string, value any) Option { return func(d *Draft) { d.body[field] = value } }

// Mark makes the first occurrence of words an entity, such as "bold" or "code". A "pre" takes
// its language as detail, and a "text_link" its URL.
func Mark(kind, words string, detail ...string) Option {
	return func(d *Draft) {
		start := strings.Index(d.text, words)
		entity := d.entity(kind, start, start+len(words))
		for _, value := range detail {
			entity[map[string]string{"pre": "language", "text_link": "url"}[kind]] = value
		}
		d.entities = append(d.entities, entity)
	}
}

// ReplyTo makes the message a reply to one of the bot's or a person's.
func ReplyTo(id int64) Option {
	return func(d *Draft) {
		chat := d.person.chat
		original := maps.Clone(chat.theirs[id])
		if ours := chat.ours[id]; ours != nil {
			original = chat.describe(ours)
		}
		delete(original, "reply_to_message")
		d.body["reply_to_message"] = original
		if chat.header["type"] != "private" && d.person.view.thread == 0 {
			d.body["message_thread_id"] = id // a chain of replies, which is no topic
		}
	}
}

// Photo attaches a photo, which Telegram offers in several sizes.
func Photo(data []byte) Option {
	return func(d *Draft) {
		d.body["photo"] = []object{
			d.store([]byte("thumbnail"), object{"width": 90, "height": 60}),
			d.store(data, object{"width": 1280, "height": 853}),
		}
	}
}

// Document attaches a file.
func Document(name, mime string, data []byte) Option {
	return func(d *Draft) { d.body["document"] = d.store(data, object{"file_name": name, "mime_type": mime}) }
}

// Voice attaches a voice note.
func Voice(data []byte) Option {
	return func(d *Draft) { d.body["voice"] = d.store(data, object{"duration": 2, "mime_type": "audio/ogg"}) }
}

// Video attaches a video.
func Video(data []byte) Option {
	return func(d *Draft) { d.body["video"] = d.store(data, object{"duration": 2, "mime_type": "video/mp4"}) }
}

func (d *Draft) store(data []byte, file object) object {
	id := d.person.server.newID("file")
	d.person.server.files[id] = data
	d.field = "caption"
	file["file_id"], file["file_unique_id"], file["file_size"] = id, id, len(data)
	return file
}
