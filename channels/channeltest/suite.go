// Package channeltest holds the suite that every channel passes, and an Inbox for a channel's
// own tests.
package channeltest

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
)

// Person is a known user at the far end of a channel, with their client and the service.
type Person interface {
	// Say sends text without waiting. It is offered again, across a restart of the channel too,
	// until the channel acknowledges it.
	Say(text string)
	// Shown returns what the channel has sent them, as it stands now.
	Shown() []Shown
}

// Shown is a message as a person sees it.
type Shown struct {
	Text string // without markup, unless the channel is Verbatim
	File []byte
}

// Repeater is a Person whose messages have ids of their own.
type Repeater interface {
	// Repeat delivers the last message again.
	Repeat()
}

// Tapper is the Person of a channel that declares Buttons.
type Tapper interface {
	Tap(label string)
}

// Uploader is the Person of a channels.Fetcher.
type Uploader interface {
	Upload(name string, data []byte)
}

// Suite checks a channel against the contract of channels.Channel.
type Suite struct {
	// Start returns a new channel that is not yet running. What else it starts, it ends in t.Cleanup.
	Start func(t *testing.T) (channels.Channel, Person)
}

type scene struct {
	*testing.T
	channel channels.Channel
	person  Person
	inbox   *Inbox
	stop    func()
}

// Run runs the suite. It looks for leaked goroutines, so no other test may run beside it.
func (s Suite) Run(t *testing.T) {
	for _, check := range []struct {
		name string
		run  func(*scene)
	}{
		{"receives text as written", (*scene).receives},
		{"keeps ids on redelivery", (*scene).keepsIDs},
		{"acknowledges nothing that was not stored", (*scene).storesFirst},
		{"sends replies as written", (*scene).sends},
		{"sends text up to its limit", (*scene).sendsLongText},
		{"edits and deletes", (*scene).edits},
		{"shows typing", (*scene).types},
		{"returns a tapped button's command", (*scene).buttons},
		{"sends files", (*scene).sendsFiles},
		{"sends an empty file, or says that it is empty", (*scene).sendsEmptyFiles},
		{"fetches files", (*scene).fetchesFiles},
	} {
		t.Run(check.name, func(t *testing.T) {
			before := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, before) })
			sc := &scene{T: t, inbox: &Inbox{}}
			sc.channel, sc.person = s.Start(t)
			sc.stop = Run(t, sc.channel, sc.inbox)
			check.run(sc)
		})
	}
}

func (s *scene) say(text string) channels.Incoming {
	s.Helper()
	s.person.Say(text)
	return s.inbox.NextNew(s)
}

func (s *scene) send(to channels.Incoming, message channels.Outgoing, last bool) string {
	s.Helper()
	message.Address = to.Address
	message.About = channels.About{Source: to.ID, Identity: "owner", Outcome: channels.Answered, Last: last}
	id, err := s.channel.Send(s.Context(), message)
	if err != nil || id == "" {
		s.Fatalf("Send returned the id %q and the error %v", id, err)
	}
	return id
}

func (s *scene) shown() string {
	var all strings.Builder
	for _, message := range s.person.Shown() {
		all.WriteString(message.Text)
	}
	return all.String()
}

func (s *scene) sees(text string) {
	s.Helper()
	Eventually(s, "the person sees "+text, func() bool { return strings.Contains(s.shown(), text) })
}

func (s *scene) needs(declared bool) {
	if !declared {
		s.Skip("the channel does not declare this ability")
	}
}

func personWho[T any](s *scene) T {
	person, ok := s.person.(T)
	if !ok {
		s.Fatalf("the channel declares this ability, so its Person must be a %T", &person)
	}
	return person
}

func (s *scene) receives() {
	var seen []channels.Incoming
	for _, text := range []string{"héllo 👋 <b> & 2*3*4\nsecond line", "!help", "!help"} {
		in := s.say(text)
		if in.Text != text || in.ID == "" || in.Sender == "" || in.Address.Chat == "" || in.Group || in.Unhandled != "" {
			s.Fatalf("%q arrived as %+v", text, in)
		}
		if slices.ContainsFunc(seen, func(old channels.Incoming) bool { return old.ID == in.ID || old.Sender != in.Sender }) {
			s.Fatalf("%+v needs a new id and the same sender as %+v", in, seen)
		}
		seen = append(seen, in)
		s.send(in, channels.Outgoing{Text: "ok"}, true)
	}
}

func (s *scene) keepsIDs() {
	person, ok := s.person.(Repeater)
	s.needs(ok)
	first := s.say("once")
	person.Repeat()
	if again := s.inbox.Next(s); again.ID != first.ID {
		s.Errorf("the id %q came again as %q", first.ID, again.ID)
	}
}

func (s *scene) storesFirst() {
	s.send(s.say("hello"), channels.Outgoing{Text: "ok"}, true) // a history is read only of chats that are known
	s.inbox.SetBroken(true)
	s.person.Say("keep me")
	Eventually(s, "the message is offered twice", func() bool {
		return len(slices.DeleteFunc(s.inbox.Refused(), func(in channels.Incoming) bool { return in.Text != "keep me" })) >= 2
	})
	s.stop()
	s.inbox.SetBroken(false)
	Run(s, s.channel, s.inbox)
	if in := s.inbox.NextNew(s); in.Text != "keep me" {
		s.Errorf("got %+v", in)
	}
}

func (s *scene) sends() {
	const text = "2*3*4 snake_case_name https://example.com/a__b__c a < b && c > d"
	in := s.say("hello")
	part := markup.Render(text, s.channel.Capabilities().Text)[0]
	first := s.send(in, channels.Outgoing{Text: part.Text}, false)
	if second := s.send(in, channels.Outgoing{Text: "<b>&amp; *plain*", Plain: true}, true); second == first {
		s.Errorf("two messages share the id %q", first)
	}
	s.sees(text)
	s.sees("<b>&amp; *plain*")
}

func (s *scene) sendsLongText() {
	target := s.channel.Capabilities().Text
	count := max(target.MaxLength, 5000)
	in := s.say("hello")
	parts := markup.Render(strings.Repeat("😀", count), target)
	for i, part := range parts {
		s.send(in, channels.Outgoing{Text: part.Text}, i == len(parts)-1)
	}
	Eventually(s, "every emoji is shown once", func() bool { return strings.Count(s.shown(), "😀") == count })
}

func (s *scene) edits() {
	editor, ok := s.channel.(channels.Editor)
	s.needs(ok)
	in := s.say("hello")
	id := s.send(in, channels.Outgoing{Text: "draft"}, false)
	for range 2 { // the second changes nothing
		if err := editor.Edit(s.Context(), id, channels.Outgoing{Address: in.Address, Text: "final"}); err != nil {
			s.Fatal(err)
		}
	}
	Eventually(s, "only the edit is shown", func() bool { return s.shown() == "final" })
	if err := editor.Delete(s.Context(), in.Address, id); err != nil {
		s.Fatal(err)
	}
	Eventually(s, "the message is gone", func() bool { return s.shown() == "" })
}

func (s *scene) types() {
	typist, ok := s.channel.(channels.Typist)
	s.needs(ok)
	if err := typist.Typing(s.Context(), s.say("hello").Address); err != nil {
		s.Error(err)
	}
}

func (s *scene) buttons() {
	s.needs(s.channel.Capabilities().Buttons)
	buttons := []channels.Button{
		{Label: "Allow", Command: "!approve k3x9"},
		{Label: "Long", Command: "!switch codex " + strings.Repeat("n", 128)},
	}
	in := s.say("hello")
	s.send(in, channels.Outgoing{Text: "choose", Buttons: buttons}, true)
	s.sees("choose")
	for _, button := range buttons {
		personWho[Tapper](s).Tap(button.Label)
		if tap := s.inbox.NextNew(s); tap.Text != button.Command || tap.Sender != in.Sender || tap.Address != in.Address || tap.ID == in.ID {
			s.Errorf("%+v arrived as %+v", button, tap)
		}
	}
}

const fileData = "any\x00bytes\xff\r\n"

func (s *scene) sendsFiles() {
	s.needs(s.channel.Capabilities().MaxFileSize > 0)
	file := artifacts.File{Path: filepath.Join(s.TempDir(), "out.bin"), Name: "out.bin", MIME: "application/octet-stream", Size: int64(len(fileData))}
	if err := os.WriteFile(file.Path, []byte(fileData), 0o600); err != nil {
		s.Fatal(err)
	}
	s.send(s.say("hello"), channels.Outgoing{File: &file}, true)
	Eventually(s, "the person has the file", func() bool {
		return slices.ContainsFunc(s.person.Shown(), func(m Shown) bool { return string(m.File) == fileData })
	})
}

func (s *scene) sendsEmptyFiles() {
	s.needs(s.channel.Capabilities().MaxFileSize > 0)
	file := artifacts.File{Path: filepath.Join(s.TempDir(), "empty.txt"), Name: "empty.txt", MIME: "text/plain"}
	if err := os.WriteFile(file.Path, nil, 0o600); err != nil {
		s.Fatal(err)
	}
	s.send(s.say("hello"), channels.Outgoing{File: &file}, true)
	Eventually(s, "the person has the file, or word of it", func() bool { return len(s.person.Shown()) > 0 })
}

func (s *scene) fetchesFiles() {
	fetcher, ok := s.channel.(channels.Fetcher)
	s.needs(ok)
	personWho[Uploader](s).Upload("in.bin", []byte(fileData))
	in := s.inbox.Next(s)
	if len(in.Files) != 1 || in.Files[0].Name != "in.bin" {
		s.Fatalf("got %+v", in)
	}
	file, err := fetcher.Fetch(s.Context(), in.Files[0])
	if err != nil {
		s.Fatal(err)
	}
	defer file.Close()
	if data, err := io.ReadAll(file); err != nil || string(data) != fileData {
		s.Errorf("read %q, %v", data, err)
	}
}
