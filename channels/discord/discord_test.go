package discord_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/discord"
	"github.com/calciforge/calciforge/internal/checkup"
	fake "github.com/calciforge/calciforge/internal/testkit/fakechat"
)

const mention = "<@" + fake.DiscordBot + ">"

type bot struct {
	channels.Channel
	*channeltest.Inbox
	discord *fake.Discord
	stop    func()
}

func startWith(t *testing.T, service *fake.Discord, toml string) *bot {
	b := &bot{Channel: channeltest.Build(t, discord.New, toml), discord: service, Inbox: &channeltest.Inbox{}}
	b.stop = channeltest.Run(t, b.Channel, b.Inbox)
	return b
}

func start(t *testing.T) *bot {
	service := fake.StartDiscord(t)
	return startWith(t, service, service.Config())
}

func onServer(text string, fields fake.Object) fake.Object {
	m := fake.Object{"guild_id": "300", "channel_id": "301", "content": text}
	if strings.Contains(text, mention) {
		m["mentions"] = []fake.Object{{"id": fake.DiscordBot}, {"id": "7", "username": "guest"}}
	}
	maps.Copy(m, fields)
	return m
}

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		service := fake.StartDiscord(t)
		return channeltest.Build(t, discord.New, service.Config()), service
	}}.Run(t)
}

func TestAServerIsHeardOnlyWhenItCallsOnUs(t *testing.T) {
	b := start(t)
	b.discord.Post(onServer("chatter", nil))
	b.discord.Post(onServer(mention+" beep", fake.Object{"author": fake.Object{"id": "8", "bot": true}}))
	b.discord.Post(onServer(mention+" ask <@7>", nil))
	if in := b.Expect(t, "ask @guest"); !in.Group || in.Address.Chat != "301" {
		t.Errorf("got %+v", in)
	}
	reply := fake.Object{"type": 19, "referenced_message": fake.Object{"id": "55", "content": "ours", "author": fake.Object{"id": fake.DiscordBot}}}
	b.discord.Post(onServer("with the ping turned off", reply))
	if in := b.Expect(t, ""); !strings.Contains(in.Unhandled, "mention") {
		t.Errorf("got %+v", in)
	}
	reply["mentions"] = []fake.Object{{"id": fake.DiscordBot}}
	b.discord.Post(onServer("why", reply))
	if in := b.Expect(t, "why"); in.ReplyTo != "55" || in.Quote != "ours" {
		t.Errorf("got %+v", in)
	}
}

func TestOddMessagesAreExplained(t *testing.T) {
	b := start(t)
	b.discord.Say("tpyo")
	b.discord.Change(fake.Object{"embeds": []fake.Object{{}}})
	b.discord.Change(fake.Object{"content": "long ago", "pinned": true, "edited_timestamp": "2025-01-01T00:00:00.123000+00:00"})
	b.discord.Change(fake.Object{"content": "typo", "edited_timestamp": time.Now()})
	b.discord.Post(fake.Object{"sticker_items": []fake.Object{{"id": "1"}}})
	b.discord.Post(fake.Object{"message_snapshots": []fake.Object{{"message": fake.Object{"content": "!stop"}}}})
	edit, sticker, forward := b.Expect(t, "tpyo", "typo"), b.Expect(t, ""), b.Expect(t, "")
	if edit.Unhandled == "" || sticker.Unhandled == "" || forward.Quote != "!stop" {
		t.Errorf("got %+v, %+v and %+v", edit, sticker, forward)
	}
}

func TestADroppedSocketIsResumed(t *testing.T) {
	b := start(t)
	b.discord.Say("first")
	b.Expect(t, "first")
	b.discord.HangUp(4000)
	b.discord.Post(onServer(mention+" in a new place", nil))
	b.Expect(t, "in a new place")
	b.AwaitFault(t, "")
	b.discord.Push(fake.Object{"op": 7})
	channeltest.Eventually(t, "the one session is resumed twice", func() bool {
		started, resumed := b.discord.Sessions()
		return started == 1 && resumed == 2
	})
}

func TestASessionThatDiscordHasEndedIsNotResumed(t *testing.T) {
	b := start(t)
	for i, code := range []int{4003, 4007, 4009} {
		b.discord.Say(fmt.Sprint(code))
		b.Expect(t, fmt.Sprint(code))
		b.discord.HangUp(code)
		channeltest.Eventually(t, "a new session starts", func() bool {
			started, resumed := b.discord.Sessions()
			return started == i+2 && resumed == 0
		})
	}
}

func TestASocketThatStopsAnsweringIsReplaced(t *testing.T) {
	service := fake.StartDiscord(t)
	service.HeartbeatMS, service.Deaf = 20, true
	startWith(t, service, service.Config()).AwaitFault(t, "stopped answering")
}

func TestALostSessionIsMadeUpFromTheHistoryInOrder(t *testing.T) {
	b := start(t)
	b.discord.Say("direct")
	b.discord.Post(onServer(mention+" public", nil))
	b.Expect(t, "direct", "public")
	b.discord.Expire()
	var texts []string
	for i := range 120 {
		texts = append(texts, fmt.Sprint("m", i))
		b.discord.Say(texts[i])
	}
	b.discord.Post(onServer(mention+" last", nil))
	if in := b.Expect(t, append(texts, "last")...); !in.Group {
		t.Errorf("%+v would join the direct scope", in)
	}
}

func TestTapsAreAnsweredAndALongOneExpiresWithARestart(t *testing.T) {
	b := start(t)
	b.discord.Say("hello")
	long := channels.Button{Label: "Long", Command: "!switch " + strings.Repeat("n", 100)}
	channeltest.Reply(t, channeltest.Build(t, discord.New, b.discord.Config()), b.Expect(t, "hello").Address, "choose",
		slices.Repeat([]channels.Button{long, {Label: "Short", Command: "!new"}}, 20)...)
	b.discord.Tap("Short")
	b.discord.Tap("Long")
	if in := b.Expect(t, "!new", ""); !strings.Contains(in.Unhandled, "expired") {
		t.Errorf("got %+v", in)
	}
	b.discord.AwaitTapsAnswered()
}

func TestRepliesPingNobody(t *testing.T) {
	service := fake.StartDiscord(t)
	channel, chat := channeltest.Build(t, discord.New, service.Config()), channels.Address{Chat: "301"}
	channeltest.Reply(t, channel, chat, "@everyone")
	id := channeltest.Reply(t, channel, chat, "draft")
	if err := channel.(channels.Editor).Edit(t.Context(), id, channels.Outgoing{Address: chat, Text: "@everyone"}); err != nil {
		t.Fatal(err)
	}
	for _, m := range service.Messages() {
		if m.Pings || m.Previews || m.Text != "@everyone" {
			t.Errorf("got %+v", m)
		}
	}
}

func TestTheLastLoginsOfTheDayAreNeverUsed(t *testing.T) {
	service := fake.StartDiscord(t)
	service.Logins = 5
	startWith(t, service, service.Config()).AwaitFault(t, "used up the day's logins")
	if started, _ := service.Sessions(); started != 0 {
		t.Error("it logged in")
	}
}

func TestWrongSettingsAreExplained(t *testing.T) {
	channeltest.Complains(t, discord.New, "[[channels]]\nkind = 'discord'", "bot_token_file is required")
	service := fake.StartDiscord(t)
	channeltest.Diagnoses(t, channeltest.Build(t, discord.New, service.Config()), checkup.OK, "Calciforge")
	for toml, want := range map[string]string{
		strings.Replace(service.Config(), fake.DiscordToken, "stale", 1): "bot_token was refused",
		service.Config() + "message_content = true":                      "Message Content Intent is off",
	} {
		b := startWith(t, service, toml)
		b.AwaitFault(t, want)
		channeltest.Diagnoses(t, b.Channel, checkup.Error, want)
	}
}
