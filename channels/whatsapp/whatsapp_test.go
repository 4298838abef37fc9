package whatsapp

import (
	"os"
	"testing"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/internal/checkup"
)

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		phone := &fakeLink{}
		return channeltest.Build(t, phone.factory, table), phone
	}}.Run(t)
}

func start(t *testing.T, keys string) (*fakeLink, channels.Channel, *channeltest.Inbox) {
	phone, inbox := &fakeLink{}, &channeltest.Inbox{}
	built := channeltest.Build(t, phone.factory, table+keys)
	channeltest.Run(t, built, inbox)
	return phone, built, inbox
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestOurEchoIsDroppedByItsIDAndTheSameWordsFromThePersonAreHeard(t *testing.T) {
	_, beforeRestart, _ := start(t, "")
	sent := channeltest.Reply(t, beforeRestart, channels.Address{Chat: owner}, "OK")
	phone, _, inbox := start(t, "whatsapp_self_chat_mode = true")
	phone.deliver(message{id: sent, text: "OK", fromUs: true, toSelf: true})
	phone.deliver(message{text: "to a friend", fromUs: true})
	phone.deliver(message{id: "3EB0A1B2C3D4E5F6A7B8C9", text: "OK", fromUs: true, toSelf: true, quoteID: sent})
	in := inbox.Expect(t, "OK")
	equal(t, in.ID, ownerLID+" 3EB0A1B2C3D4E5F6A7B8C9")
	equal(t, in.ReplyTo, sent)
}

func TestSettingsNarrowWhatIsHeard(t *testing.T) {
	const group = "group:7"
	for _, c := range []struct {
		keys           string
		ignored, heard message
	}{
		{"", message{text: "no", fromUs: true, toSelf: true}, message{text: "yes", lid: "lid:200"}},
		{"", message{text: "no", group: group, quoteID: "3A01"}, message{text: "@900 yes", group: group, ourNames: []string{"@900"}}},
		{"", message{kind: undecrypted, group: group}, message{text: "yes", group: group, quoteID: newID()}},
		{`allowed_numbers = ["+1 (555) 555-0001"]`, message{text: "no", number: "+15555550002"}, message{text: "yes"}},
		{`allowed_numbers = ["100@lid"]`, message{text: "no", lid: "lid:200"}, message{text: "yes"}},
		{`whatsapp_group_policy = "ignore"`, message{text: "!no", group: group}, message{text: "yes"}},
		{"whatsapp_dm_policy = 'ignore'\nwhatsapp_self_chat_mode = true", message{text: "no"}, message{text: "yes", fromUs: true, toSelf: true}},
		{`whatsapp_dm_mention_patterns = ['^forge\b']`, message{text: "forgery"}, message{text: "Forge, yes"}},
		{`whatsapp_group_mention_patterns = ['@?forge']`, message{text: "no", group: group}, message{text: "@forge yes", group: group}},
	} {
		t.Run(c.keys, func(t *testing.T) {
			phone, _, inbox := start(t, c.keys)
			phone.deliver(c.ignored)
			phone.deliver(c.heard)
			equal(t, inbox.Expect(t, "yes").Group, c.heard.group != "")
		})
	}
}

func TestWhatCannotRunIsExplainedAndAResentMessageStillRuns(t *testing.T) {
	phone, _, inbox := start(t, "")
	for kind, notice := range map[kind]string{edit: remote.EditNotice, unsupported: remote.KindNotice, undecrypted: undecryptedNotice} {
		phone.deliver(message{kind: kind})
		equal(t, inbox.Next(t).Unhandled, notice)
	}
	phone.deliver(message{id: "A1", kind: undecrypted})
	phone.deliver(message{id: "A1", text: "at last"})
	equal(t, inbox.Expect(t, "", "at last").SenderAlias, ownerLID)
}

func TestRepliesUseWhatsAppsOwnMarks(t *testing.T) {
	phone, built, _ := start(t, "")
	for markdown, want := range map[string]string{
		"**bold** *italic* ~~gone~~ `ls`":         "*bold* _italic_ ~gone~ `ls`",
		"**2\\*3** [docs](https://example.com/a)": "2*3 docs (https://example.com/a)",
		"```go\nif a < b {\n}\n```":               "```if a < b {\n}```",
		"````\n```go\nx\n```\n````":               "```go\nx\n```",
	} {
		channeltest.Reply(t, built, channels.Address{Chat: owner}, markdown)
		shown := phone.Shown()
		equal(t, shown[len(shown)-1].Text, want)
	}
}

func TestTheQRCodeIsAPrivateFileUntilAnAccountIsLinked(t *testing.T) {
	phone, inbox := &fakeLink{unpaired: true}, &channeltest.Inbox{}
	built := channeltest.Build(t, phone.factory, table).(*channel)
	channeltest.Diagnoses(t, built, checkup.Warn, "no WhatsApp account")
	channeltest.Run(t, built, inbox)
	inbox.AwaitFault(t, built.qrFile)
	info, err := os.Stat(built.qrFile)
	equal(t, err == nil && info.Mode().Perm() == 0o600, true)

	phone.locked(func() { phone.unpaired = false })
	inbox.AwaitFault(t, "")
	_, err = os.Stat(built.qrFile)
	equal(t, os.IsNotExist(err), true)
	channeltest.Diagnoses(t, built, checkup.OK, "+15555550100")
}

func TestBadSettingsAreNamed(t *testing.T) {
	channeltest.Complains(t, (&fakeLink{}).factory, table+`
whatsapp_pair_phone = "555-0100"
whatsapp_dm_policy = "nobody"
whatsapp_group_mention_patterns = ["("]
whatsapp_session_path = "~/session.db"
webhook_listen = "127.0.0.1:1"`,
		"with its country code", `"allowlist" or "ignore"`, "regular expressions", "has no effect", "is not supported")
}
