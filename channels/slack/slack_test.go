package slack_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/slack"
	"github.com/calciforge/calciforge/internal/checkup"
	fake "github.com/calciforge/calciforge/internal/testkit/fakechat"
)

const (
	room    = "C0ROOM001"
	mention = "<@" + fake.SlackBot + ">"
)

type bot struct {
	channels.Channel
	*channeltest.Inbox
	slack *fake.Slack
	stop  func()
}

// start returns once the bot has caught up, so that what follows comes down the socket.
func start(t *testing.T) *bot {
	b := &bot{slack: fake.StartSlack(t), Inbox: &channeltest.Inbox{}}
	b.Channel = channeltest.Build(t, slack.New, b.slack.Config())
	b.stop = channeltest.Run(t, b.Channel, b.Inbox)
	channeltest.Eventually(t, "the bot has caught up", func() bool {
		position, _ := b.Position(t.Context())
		return position != ""
	})
	return b
}

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		service := fake.StartSlack(t)
		return channeltest.Build(t, slack.New, service.Config()), service
	}}.Run(t)
}

func TestAChannelIsHeardOnlyWhenItCallsOnUs(t *testing.T) {
	b := start(t)
	b.slack.Post(fake.Object{"channel": room, "text": "chatter"})
	b.slack.Post(fake.Object{"channel": room, "text": mention + " joined", "subtype": "channel_join"})
	b.slack.Post(fake.Object{"channel": room, "text": mention + " beep", "bot_id": "B2"})
	ts := b.slack.Post(fake.Object{"channel": room, "text": mention + ", look"})
	in := b.Expect(t, "look")
	if again := b.Next(t); again.ID != in.ID || !in.Group || in.Address != (channels.Address{Chat: room, Thread: ts}) {
		t.Errorf("a mention's two events came as %+v and %+v", in, again)
	}
	channeltest.Reply(t, b, in.Address, "seen", channels.Button{Label: "Allow", Command: "!approve a"})
	b.slack.Tap("Allow")
	b.slack.Post(fake.Object{"channel": room, "text": "between people", "thread_ts": ts})
	b.slack.Post(fake.Object{"channel": room, "text": "`!status`", "thread_ts": ts})
	for _, text := range []string{"!approve a", "!status"} {
		if next := b.Expect(t, text); next.Address != in.Address || !next.Group {
			t.Errorf("%+v left the thread", next)
		}
	}
}

func TestSlacksMarkupReachesTheAgentAsMarkdown(t *testing.T) {
	b := start(t)
	b.slack.Post(fake.Object{
		"text":        "fix <http://main.py|main.py>, see <https://example.com/?a&amp;b|this> <https://example.com> <#C1|dev> <!here> &amp;lt;",
		"attachments": []fake.Object{{"is_share": true, "text": "!stop"}},
	})
	if in := b.Expect(t, "fix main.py, see [this](https://example.com/?a&b) https://example.com #dev @here &lt;"); in.Quote != "!stop" {
		t.Errorf("got %+v", in)
	}
}

func TestALinkKeepsAnAddressThatEndsInItsLabel(t *testing.T) {
	b := start(t)
	b.slack.Post(fake.Object{"text": "fix <https://example.com/issues/12|12> for <mailto:a@example.com|a@example.com>"})
	b.Expect(t, "fix [12](https://example.com/issues/12) for a@example.com")
}

func TestOnlyAChangeOfWordsIsAnEdit(t *testing.T) {
	b := start(t)
	b.slack.Say("tpyo")
	b.slack.Change(fake.Object{"reply_count": 1})
	b.slack.Change(fake.Object{"text": "typo", "edited": fake.Object{"ts": "2.0"}})
	if in := b.Expect(t, "tpyo", "typo"); in.Unhandled == "" {
		t.Errorf("got %+v", in)
	}
}

func TestAnEnvelopeIsAcknowledgedOnlyOnceStored(t *testing.T) {
	b := start(t)
	b.SetBroken(true)
	b.slack.Say("keep me")
	b.AwaitFault(t, "disk is full")
	if b.slack.Unacknowledged() != 1 {
		t.Error("the envelope was acknowledged")
	}
	b.SetBroken(false)
	b.Expect(t, "keep me")
	b.AwaitFault(t, "")
	channeltest.Eventually(t, "it is acknowledged", func() bool { return b.slack.Unacknowledged() == 0 })
}

func TestAnOutageIsMadeUpFromTheHistoryInOrder(t *testing.T) {
	b := start(t)
	thread := b.slack.Post(fake.Object{"channel": room, "text": mention + " before"})
	b.Expect(t, "before")
	b.stop()
	b.slack.AwaitDisconnect()
	var texts []string
	for i := range 12 {
		place := []fake.Object{{}, {"channel": room}, {"channel": room, "thread_ts": thread}}[i%3]
		texts = append(texts, fmt.Sprint("m", i))
		place["text"] = mention + " " + texts[i]
		b.slack.Post(place)
	}
	channeltest.Run(t, channeltest.Build(t, slack.New, b.slack.Config()), b.Inbox)
	b.Expect(t, texts...)
}

func TestAReplyUnderAnOlderDirectMessageOutlastsAnOutage(t *testing.T) {
	service, inbox := fake.StartSlack(t), &channeltest.Inbox{}
	channel := channeltest.Build(t, slack.New, service.Config())
	old := service.Post(fake.Object{"text": "yesterday's", "ts": fmt.Sprint(time.Now().AddDate(0, 0, -1).Unix(), ".000000")})
	service.Post(fake.Object{"text": "reply", "thread_ts": old})
	channeltest.Run(t, channel, inbox)
	if in := inbox.Expect(t, "reply"); in.Address.Thread != old {
		t.Errorf("got %+v", in)
	}
}

func TestTheFirstStartRunsNothingOld(t *testing.T) {
	service, inbox := fake.StartSlack(t), &channeltest.Inbox{}
	service.Post(fake.Object{"text": "old", "ts": fmt.Sprint(time.Now().Unix()-5, ".000000")})
	channeltest.Run(t, channeltest.Build(t, slack.New, service.Config()), inbox)
	service.Say("new")
	inbox.Expect(t, "new")
}

func TestARenewedSocketMissesNothing(t *testing.T) {
	b := start(t)
	b.slack.Push(fake.Object{"type": "disconnect", "reason": "refresh_requested"})
	b.slack.Say("meanwhile")
	b.Expect(t, "meanwhile")
	if fault := b.Fault(); fault != "" {
		t.Errorf("it counted as the fault %q", fault)
	}
}

func TestRepliesAreStyledAndPingNobody(t *testing.T) {
	b := start(t)
	const shout = "<!channel> <!everyone> @channel https://example.com/a"
	chat := channels.Address{Chat: room}
	id := channeltest.Reply(t, b, chat, "draft")
	if err := b.Channel.(channels.Editor).Edit(t.Context(), id, channels.Outgoing{Address: chat, Text: shout, Plain: true}); err != nil {
		t.Fatal(err)
	}
	channeltest.Reply(t, b, chat, shout+" **b**\n```\nx\n```\n> q")
	sent := b.slack.Messages()
	for _, m := range sent {
		if m.Pings || m.Previews || !strings.HasPrefix(m.Text, shout) {
			t.Errorf("got %+v", m)
		}
	}
	for _, want := range []string{`"bold":true`, "rich_text_preformatted", "rich_text_quote", `"url":"https://example.com/a"`} {
		if !strings.Contains(sent[1].Raw, want) {
			t.Errorf("%s is missing from %s", want, sent[1].Raw)
		}
	}
}

func TestTheTokenGoesToNoOtherServer(t *testing.T) {
	b := start(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the link was fetched") }))
	defer elsewhere.Close()
	b.slack.ShareLink("plan", elsewhere.URL)
	if _, err := b.Channel.(channels.Fetcher).Fetch(t.Context(), b.Next(t).Files[0]); err == nil || !strings.Contains(err.Error(), "not an upload") {
		t.Errorf("got %v", err)
	}
}

func TestAMendedTokenFileIsTakenUp(t *testing.T) {
	service, inbox, path := fake.StartSlack(t), &channeltest.Inbox{}, filepath.Join(t.TempDir(), "token")
	save := func(token string) {
		if err := os.WriteFile(path, []byte(token+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("xoxb-revoked")
	channeltest.Run(t, channeltest.Build(t, slack.New, service.Config()+fmt.Sprintf("bot_token_file = %q", path)), inbox)
	inbox.AwaitFault(t, "bot_token was refused")
	service.Say("meanwhile")
	save(fake.SlackBotToken)
	inbox.Expect(t, "meanwhile")
	inbox.AwaitFault(t, "")
}

func TestWrongSettingsAreExplained(t *testing.T) {
	channeltest.Complains(t, slack.New, "[[channels]]\nkind = 'slack'\napi_url = 'slack.com'", "bot_token_file is required", "app_token_file is required", "api_url must be")
	service, inbox := fake.StartSlack(t), &channeltest.Inbox{}
	channeltest.Diagnoses(t, channeltest.Build(t, slack.New, service.Config()), checkup.Warn, "app_mentions:read, channels:history, groups")
	twoBotTokens := channeltest.Build(t, slack.New, strings.Replace(service.Config(), fake.SlackAppToken, fake.SlackBotToken, 1))
	channeltest.Diagnoses(t, twoBotTokens, checkup.Error, "app_token was refused")
	channeltest.Run(t, twoBotTokens, inbox)
	inbox.AwaitFault(t, "app_token was refused")
}
