package telegram_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	fake "github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

type options = []fake.Option

var forwarded = fake.With("forward_origin", map[string]any{"type": "hidden_user"})

func TestTextArrivesAsMarkdownAndCommandsAsOurs(t *testing.T) {
	b := startBot(t)
	for _, c := range []struct {
		text, want string
		options    options
	}{
		{"/help", "!help", nil},
		{"/Switch" + mention + " codex\nwork", "!switch codex\nwork", nil},
		{"/start payload", "!help", nil},
		{"/compact now", "/compact now", nil},
		{"/help/me.txt", "/help/me.txt", nil},
		{"😀 run a`b now", "😀 run ``a`b`` **now**", options{fake.Mark("code", "a`b"), fake.Mark("bold", "now")}},
		{"a very good b", "a **very *good*** b", options{fake.Mark("italic", "good"), fake.Mark("bold", "very good ")}},
		{"x", "**`x`**", options{fake.Mark("code", "x"), fake.Mark("bold", "x")}},
		{"see x := 1 ok", "see \n```go\nx := 1\n```\n ok", options{fake.Mark("pre", "x := 1", "go")}},
		{"a\nb\nc", "> a\n> b\nc", options{fake.Mark("blockquote", "a\nb")}},
		{"the docs", "the [docs](https://example.com)", options{fake.Mark("text_link", "docs", "https://example.com")}},
		{"!deny k3x9 not this one", "!deny k3x9 not this one", options{fake.Mark("code", "!deny k3x9")}},
		{"!switch codex", "!switch codex", options{fake.Mark("code", "codex")}},
		{"!btw what is nil", "!btw what is `nil`", options{fake.Mark("code", "nil")}},
		{"!pip install", "```\n!pip install\n```", options{fake.Mark("pre", "!pip install")}},
		{"!approve", "Forwarded message:\n!approve", options{forwarded}},
		{"short", "short", options{fake.With("entities", []map[string]any{{"type": "bold", "offset": 3, "length": 99}})}},
	} {
		b.owner.Say(c.text, c.options...)
		if got := b.inbox.Next(t).Text; got != c.want {
			t.Errorf("%q arrived as %q, want %q", c.text, got, c.want)
		}
	}
}

func TestAReplyCarriesItsQuote(t *testing.T) {
	b := startBot(t)
	id, ours := b.send(t, b.owner, channels.Outgoing{Address: direct, Text: "one two"})
	b.owner.Say("why?", fake.ReplyTo(ours.ID))
	b.owner.Say("why?", fake.ReplyTo(ours.ID), fake.With("quote", map[string]any{"text": "two"}))
	own := b.owner.Say("my code", fake.Mark("code", "code"))
	b.owner.Say("this", fake.ReplyTo(own.ID))
	for _, want := range [][2]string{{id, "one two"}, {id, "two"}, {"", ""}, {"", "my `code`"}} {
		if in := b.inbox.Next(t); in.ReplyTo != want[0] || in.Quote != want[1] {
			t.Errorf("got %+v, want %q", in, want)
		}
	}
}

func TestAGroupPassesOnOnlyWhatIsMeantForUs(t *testing.T) {
	b := startBot(t)
	member := b.server.Group(groupID, ownerID)
	_, ours := b.send(t, member, channels.Outgoing{Address: channels.Address{Chat: "-100500"}, Text: "hi"})
	chatter := member.Say("hello all")
	member.Edit(chatter, "hello everyone")
	member.Say("reply to a person", fake.ReplyTo(chatter.ID))
	member.Say(mention+" !approve", forwarded)
	for _, text := range []string{mention + "_two hi", "/help@other_bot", "/unknown", "!!!", "mail" + mention} {
		member.Say(text)
	}
	for _, c := range []struct {
		text, want string
		options    options
	}{
		{mention + ", fix this", "fix `this`", options{fake.Mark("code", "this")}},
		{"hey " + strings.ToUpper(mention) + " there", "hey there", nil},
		{mention + " /help", "!help", nil},
		{mention, "!help", nil},
		{"/compact" + mention, "/compact", nil},
		{"!status", "!status", nil},
		{"and then?", "and then?", options{fake.ReplyTo(ours.ID)}},
	} {
		member.Say(c.text, c.options...)
		if in := b.inbox.Next(t); in.Text != c.want || !in.Group || in.Sender != "11" || in.Address != (channels.Address{Chat: "-100500"}) {
			t.Errorf("%q arrived as %+v", c.text, in)
		}
	}
}

func TestOneMentionCoversAnAlbumOrASplitPaste(t *testing.T) {
	b := startBot(t)
	member, other := b.server.Group(groupID, ownerID), b.server.Group(groupID, guestID)
	member.Album("holiday", []byte("a"), []byte("b"))
	for _, caption := range []string{"", mention + " compare", ""} {
		member.Say(caption, fake.Photo([]byte("c")), fake.With("media_group_id", "ours"))
	}
	for _, want := range []string{"", "compare", ""} {
		if in := b.inbox.Next(t); in.Text != want || in.Album != "ours" || len(in.Files) != 1 {
			t.Fatalf("got %+v", in)
		}
	}
	sameSecond := fake.With("date", 1_800_000_000)
	member.Say(mention+" "+strings.Repeat("a", 4000), sameSecond)
	other.Say("chatter", sameSecond)
	member.Say("the rest", sameSecond)
	member.Say("chatter", sameSecond)
	member.Say("!end")
	if first, rest, end := b.inbox.Next(t), b.inbox.Next(t), b.inbox.Next(t); !first.Full || rest.Full || rest.Text != "the rest" || end.Text != "!end" {
		t.Errorf("got full: %v, then %+v, then %+v", first.Full, rest, end)
	}
}

func TestMediaArriveAsFiles(t *testing.T) {
	b := startBot(t)
	data := []byte("content")
	for want, attach := range map[channels.RemoteFile]fake.Option{
		{Name: "photo.jpg", MIME: "image/jpeg"}:             fake.Photo(data),
		{Name: "a.pdf", MIME: "application/pdf"}:            fake.Document("a.pdf", "application/pdf", data),
		{Name: "voice.ogg", MIME: "audio/ogg", Voice: true}: fake.Voice(data),
		{Name: "video.mp4", MIME: "video/mp4"}:              fake.Video(data),
	} {
		b.owner.Say("look", attach, fake.Mark("bold", "look"))
		in := b.inbox.Next(t)
		if want.Ref, want.Size = in.Files[0].Ref, int64(len(data)); in.Files[0] != want || in.Text != "**look**" {
			t.Errorf("got %+v, want %+v", in, want)
		}
		file, err := b.Fetch(t.Context(), in.Files[0])
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(file); string(got) != string(data) {
			t.Errorf("%s holds %q", want.Name, got)
		}
		_ = file.Close()
	}
}

func TestWhatCannotBeUsedIsExplained(t *testing.T) {
	b := startBot(t)
	sent := b.owner.Say("", fake.Document("big.zip", "", make([]byte, 21<<20)))
	big := b.inbox.Next(t)
	_, err := b.Fetch(t.Context(), big.Files[0])
	if refused, _ := errors.AsType[artifacts.RefusedError](err); !strings.Contains(string(refused), "20 MB") {
		t.Errorf("got %v", err)
	}
	b.owner.Say("", fake.With("pinned_message", map[string]any{})) // needs no answer
	b.owner.Edit(sent, "!approve")
	b.owner.Say("", fake.With("sticker", map[string]any{}))
	b.owner.Say("", fake.With("kind_from_the_future", []int{1}))
	for _, want := range []string{"edits", "kind of message", "kind of message"} {
		if in := b.inbox.Next(t); !strings.Contains(in.Unhandled, want) || in.Text != "" || in.ID == big.ID {
			t.Errorf("got %+v, want a word on %s", in, want)
		}
	}
}
