package telegram_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	fake "github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

var direct = channels.Address{Chat: "11"}

func (b bot) send(t *testing.T, reader *fake.Person, message channels.Outgoing) (string, fake.Message) {
	t.Helper()
	id, err := b.Send(t.Context(), message)
	if err != nil {
		t.Fatal(err)
	}
	return id, reader.Await(t, "")
}

func saved(t *testing.T, name, mime string, data []byte) *artifacts.File {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return &artifacts.File{Path: path, Name: name, MIME: mime, Size: int64(len(data))}
}

func picture(width, height int) []byte {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, height)))
	return data.Bytes()
}

func TestRefusalsSayWhatToDoNext(t *testing.T) {
	b := newBot(t)
	for fault, want := range map[fake.Fault]channels.SendError{
		fake.TooManyRequests(7):               {RetryAfter: 7 * time.Second},
		fake.BadMarkup:                        {BadMarkup: true},
		*fake.BadRequest("ENTITIES_TOO_LONG"): {BadMarkup: true},
		*fake.BadRequest("chat not found"):    {Permanent: true},
		fake.Blocked:                          {Permanent: true},
		fake.BadGateway:                       {},
		fake.Unauthorized:                     {},
		{Status: http.StatusForbidden}:        {}, // a proxy's page
		{Drop: true}:                          {},
		{Status: 500, Description: "at /bot" + fake.Token}: {},
	} {
		b.server.Fail("sendMessage", 1, fault)
		_, err := b.Send(t.Context(), channels.Outgoing{Address: direct, Text: "hi"})
		var got channels.SendError
		if refusal, ok := errors.AsType[*channels.SendError](err); ok {
			got = *refusal
			got.Err = nil
		}
		if err == nil || got != want || strings.Contains(err.Error(), fake.Token) {
			t.Errorf("%+v gave %v, as %#v", fault, err, got)
		}
	}
}

func TestLinksAreNeverPreviewed(t *testing.T) {
	b := newBot(t)
	id, sent := b.send(t, b.owner, channels.Outgoing{Address: direct, Text: "https://example.com/a"})
	err := b.Edit(t.Context(), id, channels.Outgoing{Address: direct, Text: "https://example.com/b"})
	if edited := b.owner.Shown()[0]; err != nil || sent.LinkPreview || edited.LinkPreview || edited.Edits != 1 {
		t.Errorf("%v: sent %+v, edited %+v", err, sent, edited)
	}
}

func TestRepliesFilesAndTypingReturnToTheirTopic(t *testing.T) {
	b := startBot(t)
	for topic, thread := range map[int64]string{fake.General: "", 55: "55"} {
		member := b.server.Topic(groupID, topic, ownerID)
		member.Say("chatter")
		member.Say("!status")
		in := b.inbox.Next(t)
		_, answer := b.send(t, member, channels.Outgoing{Address: in.Address, Text: "answer"})
		b.send(t, member, channels.Outgoing{Address: in.Address, File: saved(t, "a.txt", "text/plain", []byte("a"))})
		if err := b.Typing(t.Context(), in.Address); err != nil || member.Typing() != 1 || in.Address.Thread != thread || in.Quote != "" {
			t.Errorf("topic %d: %v, typing %d, %+v", topic, err, member.Typing(), in)
		}
		member.Say("more", fake.ReplyTo(answer.ID))
		if reply := b.inbox.Next(t); reply.Address != in.Address {
			t.Errorf("a reply came from %+v, want %+v", reply.Address, in.Address)
		}
	}
}

func TestAnAnswerFollowsAGroupThatBecameASupergroup(t *testing.T) {
	b := newBot(t)
	b.server.Fail("sendMessage", 1, fake.Fault{Status: 400, Description: "Bad Request: group chat was upgraded", MigrateTo: groupID})
	if _, got := b.send(t, b.server.Group(groupID, ownerID), channels.Outgoing{Address: channels.Address{Chat: "-5"}, Text: "hi"}); got.Text != "hi" {
		t.Errorf("got %+v", got)
	}
}

func TestPicturesGoAsPhotosUnlessRefused(t *testing.T) {
	b := newBot(t)
	for kind, data := range map[string][]byte{"photo": picture(40, 30), "document": picture(900, 10)} {
		file := saved(t, `chärt "1".png`, "image/png", data)
		file.Caption = "<b> " + strings.Repeat("😀", 600)
		_, got := b.send(t, b.owner, channels.Outgoing{Address: direct, File: file})
		if got.File.Kind != kind || got.File.Name != file.Name || !bytes.Equal(got.File.Data, data) || !strings.HasPrefix(got.Text, "<b> 😀") {
			t.Errorf("got the %s %q, want a %s", got.File.Kind, got.File.Name, kind)
		}
	}
	if _, got := b.send(t, b.owner, channels.Outgoing{Address: direct, File: saved(t, "a.txt", "text/plain", nil)}); got.Text != "a.txt is an empty file." {
		t.Errorf("got %+v", got)
	}
}

func TestButtonsCarryCalciforgesData(t *testing.T) {
	b := startBot(t)
	for command, data := range map[string]string{
		"!switch codex": "cf:agent:codex", "!switch codex work": "cf:session:codex:work", "!model llama:8b": "cf:model:llama:8b",
		"!approve k3x9": "cf:approve:k3x9", "!deny k3x9": "cf:deny:k3x9", "!retry": "cf:run:!retry", "!switch a:b c": "cf:agent:a:b c",
	} {
		_, shown := b.send(t, b.owner, channels.Outgoing{Address: direct, Text: "pick", Buttons: []channels.Button{{Label: "it", Command: command}}})
		tap := b.owner.Tap(t, shown, "it")
		if in := b.inbox.Next(t); in.Text != command || shown.Buttons[0].Data != data {
			t.Errorf("%q went as %q and came back as %q", command, shown.Buttons[0].Data, in.Text)
		}
		b.server.WaitFor(t, "an answer to the tap", func() bool { return b.server.Answered(tap) })
	}
}

func TestALongButtonExpiresWithARestartAndAStrangersTapIsNotAnswered(t *testing.T) {
	b := newBot(t)
	group := channels.Address{Chat: fmt.Sprint(groupID)}
	owner, guest := b.server.Group(groupID, ownerID), b.server.Group(groupID, guestID)
	_, shown := b.send(t, owner, channels.Outgoing{Address: group, Text: "pick", Buttons: []channels.Button{{Label: "it", Command: "!cd " + strings.Repeat("a", 99)}}})

	b.fullChannel, _ = build(t, b.server.Config())
	b.inbox.Strangers = []string{"22"}
	stop := channeltest.Run(t, b, b.inbox)
	guest.Tap(t, shown, "it")
	tap := owner.Tap(t, shown, "it")
	for _, sender := range []string{"22", "11"} {
		if in := b.inbox.Next(t); in.Sender != sender || in.Text != "" || !strings.Contains(in.Unhandled, "expired") {
			t.Errorf("got %+v", in)
		}
	}
	b.server.WaitFor(t, "an answer to the tap", func() bool { return b.server.Answered(tap) })
	if stop(); b.server.Calls("answerCallbackQuery") != 1 {
		t.Error("the stranger's tap was answered")
	}
}

func TestTextModeSendsNoButtons(t *testing.T) {
	b := newBot(t)
	b.fullChannel, _ = build(t, b.server.Config()+`ui_mode = "text"`)
	_, shown := b.send(t, b.owner, channels.Outgoing{Address: direct, Text: "pick", Buttons: []channels.Button{{Label: "it", Command: "!retry"}}})
	if b.Capabilities().Buttons || shown.Buttons != nil {
		t.Errorf("got %+v", shown)
	}
}

func TestALocalServersFilesAreReadOnlyFromTheBotsFolder(t *testing.T) {
	outside := saved(t, "", "", []byte("private")).Path
	folder := filepath.Join(filepath.Dir(outside), fake.Token)
	if err := errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(folder+"/file_0", []byte("content"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		folder + "/file_0": "content", folder + "/gone": "***/gone", folder + "/../file": "outside the bot's folder", outside: "outside the bot's folder",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"ok":true,"result":{"file_path":%q}}`, path)
		}))
		channel, _ := build(t, (&fake.Server{URL: server.URL}).Config())
		file, err := channel.Fetch(t.Context(), channels.RemoteFile{Ref: "id"})
		got := fmt.Sprint(err)
		if err == nil {
			data, _ := io.ReadAll(file)
			got = string(data)
			_ = file.Close()
		}
		if server.Close(); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
