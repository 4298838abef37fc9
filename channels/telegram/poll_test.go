package telegram_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels/channeltest"
	fake "github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func (b bot) awaitFault(t *testing.T, words string) {
	t.Helper()
	channeltest.Eventually(t, "status says "+words, func() bool { return strings.Contains(b.inbox.Fault(), words) })
}

func TestAFaultShowsUntilPollingRecovers(t *testing.T) {
	for words, fault := range map[string]fake.Fault{
		"another program is polling": fake.Conflict,
		"has a webhook":              {Status: 409, Description: "Conflict: can't use getUpdates method while webhook is active"},
		"HTTP 502":                   fake.BadGateway,
		"/bot7000001:***/getUpdates": {Drop: true},
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			b := startBot(t)
			b.server.Fail("getUpdates", fake.Always, fault)
			b.awaitFault(t, words)
			b.owner.Say("during the outage")
			b.server.Heal("getUpdates")
			if in := b.inbox.Next(t); in.Text != "during the outage" {
				t.Errorf("got %+v", in)
			}
			channeltest.Eventually(t, "status clears", func() bool { return b.inbox.Fault() == "" })
		})
	}
}

func TestAMendedTokenFileIsPickedUp(t *testing.T) {
	b, path := newBot(t), filepath.Join(t.TempDir(), "token")
	b.fullChannel, _ = build(t, b.server.Config()+fmt.Sprintf("bot_token_file = %q", path))
	channeltest.Run(t, b, b.inbox)
	b.owner.Say("hello")
	for _, step := range [][2]string{{"reading the bot token", "not a token"}, {"malformed", "1:revoked"}, {"refused", "\uFEFF" + fake.Token + "\r\n"}} {
		b.awaitFault(t, step[0])
		if err := os.WriteFile(path, []byte(step[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if in := b.inbox.Next(t); in.Text != "hello" {
		t.Errorf("got %+v", in)
	}
}

func TestAStoredPositionCountsOnlyForTheSameBotAndWhileFresh(t *testing.T) {
	now := time.Now().Unix()
	for position, want := range map[string]string{
		fmt.Sprintf("%d:11:%d", fake.BotID, now):           "second",
		fmt.Sprintf("%d:11:%d", fake.BotID+1, now):         "first",
		fmt.Sprintf("%d:900:%d", fake.BotID, now-8*86_400): "first",
	} {
		b := newBot(t)
		b.server.RestartUpdateIDs(10)
		b.owner.Say("first")
		b.owner.Say("second")
		_ = b.inbox.Receive(t.Context(), position)
		channeltest.Run(t, b, b.inbox)
		if in := b.inbox.Next(t); in.Text != want {
			t.Errorf("from %s came %q, want %q", position, in.Text, want)
		}
		b.server.WaitFor(t, "the confirmation", func() bool { return b.server.Pending() == 0 })
		if stored, _ := b.inbox.Position(t.Context()); !strings.HasPrefix(stored, fmt.Sprint(fake.BotID, ":12:")) {
			t.Errorf("stored the position %q", stored)
		}
	}
}

func TestABacklogArrivesWholeAndInOrder(t *testing.T) {
	b := newBot(t)
	for i := range 250 {
		b.owner.Say(fmt.Sprint(i))
	}
	channeltest.Run(t, b, b.inbox)
	for i := range 250 {
		if in := b.inbox.Next(t); in.Text != fmt.Sprint(i) {
			t.Fatalf("message %d is %q", i, in.Text)
		}
	}
}

func TestTheCommandMenuIsPublished(t *testing.T) {
	b := startBot(t)
	b.server.WaitFor(t, "the menu", func() bool { return slices.Equal(b.server.Menu(), []string{"help", "switch"}) })
}
