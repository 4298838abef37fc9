package telegram_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/telegram"
	"github.com/calciforge/calciforge/internal/config"
	fake "github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

const (
	ownerID = 11
	guestID = 22
	groupID = -100500
	mention = "@" + fake.BotName
)

type fullChannel interface {
	channels.Channel
	channels.Editor
	channels.Typist
	channels.Fetcher
}

func build(t testing.TB, toml string) (fullChannel, *config.Config) {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "config.toml"), toml)
	if err != nil {
		t.Fatal(err)
	}
	return telegram.New(cfg.Channels[0], slog.New(slog.DiscardHandler)).(fullChannel), cfg
}

// bot is a channel and all that is around it.
type bot struct {
	fullChannel
	server *fake.Server
	owner  *fake.Person
	inbox  *channeltest.Inbox
}

func newBot(t testing.TB) bot {
	server := fake.Start(t)
	channel, _ := build(t, server.Config())
	return bot{channel, server, server.Private(ownerID), &channeltest.Inbox{}}
}

func startBot(t testing.TB) bot {
	b := newBot(t)
	channeltest.Run(t, b, b.inbox)
	return b
}

type person struct {
	*fake.Person
	t      *testing.T
	server *fake.Server
	last   fake.Sent
}

func (p *person) Say(text string)  { p.last = p.Person.Say(text) }
func (p *person) Repeat()          { p.server.Redeliver(p.last) }
func (p *person) Tap(label string) { p.Person.Tap(p.t, p.Person.Shown()[0], label) }

func (p *person) Upload(name string, data []byte) { p.Person.Say("", fake.Document(name, "", data)) }

func (p *person) Shown() (shown []channeltest.Shown) {
	for _, message := range p.Person.Shown() {
		shown = append(shown, channeltest.Shown{Text: message.Text})
		if message.File != nil {
			shown[len(shown)-1].File = message.File.Data
		}
	}
	return shown
}

func TestChannelContract(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		b := newBot(t)
		return b.fullChannel, &person{Person: b.owner, t: t, server: b.server}
	}}.Run(t)
}

func TestConfigProblemsNameTheKey(t *testing.T) {
	for keys, want := range map[string]string{
		"enabled = true": "bot_token_file is required",
		"bot_token = '1:a'\napi_url = 'localhost:8081'":          "api_url must be",
		"bot_token = '1:a'\napi_url = 'http://bots.example.com'": "unencrypted",
	} {
		_, cfg := build(t, "[[channels]]\nkind = 'telegram'\n"+keys)
		if got := fmt.Sprint(cfg.Problems()); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %q", keys, got, want)
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	bot := newBot(b)
	channeltest.Run(b, bot, echo{bot.inbox, bot})
	for b.Loop() {
		bot.owner.Say("hello")
		if _, err := bot.owner.Next(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

type echo struct {
	*channeltest.Inbox
	channel channels.Channel
}

func (e echo) Receive(ctx context.Context, _ string, messages ...channels.Incoming) error {
	for _, in := range messages {
		if _, err := e.channel.Send(ctx, channels.Outgoing{Address: in.Address, Text: in.Text}); err != nil {
			return err
		}
	}
	return nil
}
