package signal_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/signal"
	"github.com/calciforge/calciforge/internal/checkup"
	fake "github.com/calciforge/calciforge/internal/testkit/fakechat"
)

type bot struct {
	channels.Channel
	*channeltest.Inbox
	signal *fake.Signal
}

func start(t *testing.T, keys string) bot {
	b := bot{signal: fake.StartSignal(t), Inbox: &channeltest.Inbox{}}
	b.Channel = channeltest.Build(t, signal.New, b.signal.Config()+keys)
	channeltest.Run(t, b.Channel, b.Inbox)
	return b
}

func inGroup(id, text string) fake.Object {
	return fake.Object{"message": text, "groupInfo": fake.Object{"groupId": id, "type": "DELIVER"}}
}

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		service := fake.StartSignal(t)
		return channeltest.Build(t, signal.New, service.Config()), service
	}}.Run(t)
}

func TestAGroupIsHeardOnlyWhenItCallsOnUs(t *testing.T) {
	b := start(t, "")
	b.signal.Post(inGroup(fake.SignalGroup, "chatter"))
	m := inGroup(fake.SignalGroup, "\ufffc 😀 run ls for \ufffc")
	m["mentions"] = []fake.Object{{"name": "guest", "start": 16, "length": 1}, {"number": fake.SignalBot, "start": 0, "length": 1}}
	m["textStyles"] = []fake.Object{{"style": "MONOSPACE", "start": 9, "length": 2}}
	b.signal.Post(m)
	in := b.Expect(t, "😀 run `ls` for @guest")
	id := channeltest.Reply(t, b, in.Address, "😀 **done**, see [it](https://example.com) `x`")
	if sent := b.signal.Messages()[0]; !in.Group || sent.Chat != fake.SignalGroup ||
		sent.Text != "😀 done, see it (https://example.com) x" || sent.Raw != "3:4:BOLD 38:1:MONOSPACE" {
		t.Errorf("%+v was answered with %+v", in, sent)
	}
	m = inGroup(fake.SignalGroup, "why")
	m["quote"] = fake.Object{"id": json.Number(id), "authorNumber": fake.SignalBot, "text": "done"}
	b.signal.Post(m)
	if in := b.Expect(t, "why"); in.ReplyTo != id || in.Quote != "done" {
		t.Errorf("got %+v", in)
	}
}

func TestSettingsNarrowWhoIsHeard(t *testing.T) {
	for keys, want := range map[string][]string{
		`allowed_numbers = ["*"]`:                                         {"!direct", "!ours", "!other", "!guest"},
		`allowed_numbers = ["+1 (555) 555-0002"]`:                         {"!guest"},
		`allowed_numbers = ["` + strings.ToUpper(fake.SignalOwner) + `"]`: {"!direct", "!ours", "!other"},
		`signal_group_id = "DM"`:                                          {"!direct", "!guest"},
		`signal_group_id = "dm"`:                                          {"!direct", "!guest"},
		`signal_group_id = "` + fake.SignalGroup + `"`:                    {"!ours"},
	} {
		b := start(t, keys)
		for range 2 { // the second round shows that the first had no more
			b.signal.Say("!direct")
			b.signal.Post(inGroup(fake.SignalGroup, "!ours"))
			b.signal.Post(inGroup("other", "!other"))
			b.signal.Deliver(fake.Object{"sourceUuid": nil, "sourceNumber": "+15555550002", "dataMessage": fake.Object{"message": "!guest"}})
			b.Expect(t, want...)
		}
	}
}

func TestOddMessagesAreExplainedAndSignalsOwnAreNot(t *testing.T) {
	b := start(t, "signal_ignore_attachments = true")
	b.signal.Deliver(fake.Object{"typingMessage": fake.Object{"action": "STARTED"}})
	b.signal.Deliver(fake.Object{"storyMessage": fake.Object{"textAttachment": fake.Object{"text": "my day"}}})
	b.signal.Post(fake.Object{"message": nil, "reaction": fake.Object{"emoji": "👍"}})
	b.signal.Post(fake.Object{"message": nil, "expiresInSeconds": 60})
	b.signal.Post(fake.Object{"sticker": fake.Object{"stickerId": 1}})
	b.signal.Deliver(fake.Object{"editMessage": fake.Object{"targetSentTimestamp": 1, "dataMessage": fake.Object{"message": "typo"}}})
	b.signal.Upload("a.txt", []byte("a"))
	for _, want := range []string{"can't read", "edits", "Files are turned off"} {
		if in := b.Next(t); !strings.Contains(in.Unhandled, want) || len(in.Files) > 0 {
			t.Errorf("got %+v, want %q", in, want)
		}
	}
}

func TestWrongSettingsAreExplained(t *testing.T) {
	channeltest.Complains(t, signal.New, "[[channels]]\nkind = 'signal'\nsignal_account = '555-0100'\nwebhook_path = '/x'\nallowed_numbers = ['me']",
		"signal_cli_url is required", "signal_account must be a phone number", "webhook_path is not supported", "allowed_numbers must be")
	service, inbox := fake.StartSignal(t), &channeltest.Inbox{}
	channeltest.Complains(t, signal.New, service.Config()+"allowed_numbers = []", "nobody is heard")
	channeltest.Diagnoses(t, channeltest.Build(t, signal.New, service.Config()+"signal_group_id = 'x'"), checkup.Error, "not in the group")
	other := channeltest.Build(t, signal.New, strings.Replace(service.Config(), fake.SignalBot, "+15555550199", 1))
	channeltest.Diagnoses(t, other, checkup.Error, "account does not exist")
	channeltest.Run(t, other, inbox)
	inbox.AwaitFault(t, "no account +15555550199")
}
