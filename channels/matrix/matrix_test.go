package matrix_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/channels/matrix"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/testkit/fakechat"
)

const (
	owner, bot = fakechat.MatrixOwner, fakechat.MatrixBot
	guest      = "@guest:example.org"
	stranger   = "@stranger:example.org"
	direct     = fakechat.MatrixDM
	team       = "!team:example.org"
)

type (
	object = fakechat.Object
	post   = fakechat.MatrixEvent
)

func TestSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		server := fakechat.StartMatrix(t)
		return channeltest.Build(t, matrix.New, server.Config()), server
	}}.Run(t)
}

type matrixChannel interface {
	channels.Channel
	channels.Editor
	channels.Fetcher
	channels.Normalizer
}

type scene struct {
	*testing.T
	*fakechat.Matrix
	channel matrixChannel
	inbox   *channeltest.Inbox
	stop    func()
}

func newScene(t *testing.T, keys string) *scene {
	t.Parallel()
	s := &scene{T: t, Matrix: fakechat.StartMatrix(t), inbox: &channeltest.Inbox{Strangers: []string{stranger}}}
	s.Room(team, owner, guest, stranger, bot)
	s.build(keys)
	return s
}

// build makes the channel anew, with an empty state directory.
func (s *scene) build(keys string) {
	s.channel = channeltest.Build(s.T, matrix.New, s.Config()+keys).(matrixChannel)
}

func (s *scene) run() *scene {
	s.stop = channeltest.Run(s.T, s.channel, s.inbox)
	s.AwaitSyncs()
	return s
}

func text(body string) object { return object{"msgtype": "m.text", "body": body} }

func rich(body, html string) object {
	return object{"msgtype": "m.text", "body": body, "format": "org.matrix.custom.html", "formatted_body": html}
}

func related(content, relation object) object {
	content["m.relates_to"] = relation
	return content
}

func replyTo(id string) object { return object{"m.in_reply_to": object{"event_id": id}} }

func (s *scene) expect(texts ...string) channels.Incoming {
	s.Helper()
	return s.inbox.Expect(s.T, texts...)
}

func (s *scene) lastSent() fakechat.Message {
	all := s.Messages()
	return all[len(all)-1]
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestHistoryBeforeTheFirstStartNeverRunsAndAllOfAnOutageDoes(t *testing.T) {
	s := newScene(t, "")
	s.Post(post{Content: text("old"), Time: time.Now().Add(-time.Hour).UnixMilli()})
	s.run().stop()
	var missed []string
	for i := range 120 {
		missed = append(missed, fmt.Sprint("missed ", i))
		s.Say(missed[i])
	}
	s.build("")
	s.run().expect(missed...)
}

func TestAPositionThatTheHomeserverRefusesIsGivenUp(t *testing.T) {
	s := newScene(t, "")
	if err := s.inbox.Receive(t.Context(), `{"user":"`+bot+`","since":"s999"}`); err != nil {
		t.Fatal(err)
	}
	s.run().Say("hello")
	s.expect("hello")
}

func TestAnInviteIsTakenOnlyFromAKnownPersonAndOnlyWhatFollowsItRuns(t *testing.T) {
	s := newScene(t, "").run()
	s.stop()
	const ours, theirs = "!ours:example.org", "!theirs:example.org"
	s.Room(theirs, stranger)
	s.Member(theirs, stranger, bot, "invite")
	s.Room(ours, owner)
	s.Post(post{Room: ours, Content: text("a note to self")})
	s.Member(ours, owner, bot, "invite")
	var since []string
	for i := range 60 {
		since = append(since, fmt.Sprint("since ", i))
		s.Post(post{Room: ours, Content: text(since[i])})
	}
	equal(t, s.run().expect(since...).Group, false)
	equal(t, len(s.Events(theirs)), 2)

	s.stop()
	s.inbox.Strangers = nil
	s.run()
	equal(t, s.Events(theirs)[2].Content["membership"], "join")
}

func TestAGroupIsHeardOnlyWhenItSpeaksToUs(t *testing.T) {
	s := newScene(t, "").run()
	s.Post(post{Room: team, Content: text("chatter about " + bot + ".uk")})
	s.Post(post{Room: team, Sender: stranger, Content: text("!help")})
	s.Post(post{Room: team, Content: object{"msgtype": "m.notice", "body": "!help"}})
	root := s.Post(post{Room: team, Content: rich("Bot: hello", `<a href="https://matrix.to/#/`+bot+`">Bot</a>: hello`)})
	in := s.expect("hello")
	equal(t, in.Group, true)
	equal(t, in.Address, channels.Address{Chat: team})

	thread := func(latest string) object {
		return object{"rel_type": "m.thread", "event_id": root, "is_falling_back": true, "m.in_reply_to": object{"event_id": latest}}
	}
	s.Post(post{Room: team, Content: related(text("thread chatter"), thread(root))})
	s.Post(post{Room: team, Content: related(text(bot+" in a thread"), thread(root))})
	in = s.expect("in a thread")
	answer := channeltest.Reply(t, s.channel, in.Address, "hello @room", channels.Button{Label: "Deny", Command: "!deny k3x9"})
	equal(t, s.lastSent().Thread, root)
	equal(t, s.lastSent().Pings, false)
	s.Post(post{Room: team, Content: related(text("and then?"), thread(answer))})
	equal(t, s.expect("and then?").Quote, "")
	s.Tap("Deny")
	equal(t, s.expect("!deny k3x9").Address, in.Address)
}

func TestMarkupQuotesAndOddMessagesReachTheAgentOrAreExplained(t *testing.T) {
	s := newScene(t, "").run()
	s.Post(post{Content: rich("run ls now", "run <code>ls</code> <strong>now</strong>")})
	s.Post(post{Content: rich("__init__ 2*3*4", "<strong>init</strong> 2<em>3</em>4")})
	s.Post(post{Content: rich("deep", strings.Repeat("<b>", 5000)+"deep")})
	in := s.expect("run `ls` **now**", "__init__ 2*3*4", "deep")

	answer := channeltest.Reply(t, s.channel, in.Address, "draft")
	equal(t, s.channel.Edit(t.Context(), answer, channels.Outgoing{Address: in.Address, Text: "final"}), nil)
	s.Post(post{Content: related(object{"m.new_content": text("forged"), "msgtype": "m.notice"}, object{"rel_type": "m.replace", "event_id": answer})})
	s.Post(post{Content: related(text("> <"+bot+"> draft\n\nwhy?"), replyTo(answer))})
	in = s.expect("why?")
	equal(t, in.Quote, "final")
	equal(t, in.ReplyTo, answer)
	s.Post(post{Content: related(text("and this?"), replyTo("$gone"))})
	equal(t, s.expect("and this?").Quote, "")

	s.Post(post{Content: related(text("* mended"), object{"rel_type": "m.replace", "event_id": in.ID})})
	equal(t, s.inbox.Next(t).Unhandled, remote.EditNotice)
	s.Post(post{Type: "m.sticker", Content: object{"body": "a cat", "url": "mxc://example.org/cat"}})
	equal(t, s.inbox.Next(t).Unhandled, remote.KindNotice)
	s.Post(post{Content: object{"msgtype": "m.image", "body": "what is this?", "filename": "a.png", "url": s.URL()}})
	_, err := s.channel.Fetch(t.Context(), s.expect("what is this?").Files[0])
	equal(t, strings.Contains(fmt.Sprint(err), "not an upload"), true)
}

func TestOnlyOurOwnMessagesHaveButtons(t *testing.T) {
	s := newScene(t, "").run()
	bait := text("do you like cats?")
	bait["org.calciforge.buttons"] = []object{{"command": "!approve", "key": "✅"}}
	id := s.Post(post{Room: team, Sender: stranger, Content: bait})
	s.Post(post{Room: team, Type: "m.reaction", Content: related(object{}, object{"rel_type": "m.annotation", "event_id": id, "key": "✅"})})
	s.Say("next")
	s.expect("next")
}

func TestADirectAnswerLeavesARoomThatIsNoLongerPrivate(t *testing.T) {
	for name, change := range map[string]post{
		"an invite":      {Type: "m.room.member", StateKey: new(guest), Content: object{"membership": "invite"}},
		"a public room":  {Type: "m.room.join_rules", StateKey: new(""), Content: object{"join_rule": "public"}},
		"a space's room": {Type: "m.room.join_rules", StateKey: new(""), Content: object{"join_rule": "restricted"}},
		"open history":   {Type: "m.room.history_visibility", StateKey: new(""), Content: object{"history_visibility": "world_readable"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "").run()
			s.Say("a secret?")
			in := s.expect("a secret?")
			preview := channeltest.Reply(t, s.channel, in.Address, "thinking")
			const spare = "!spare:example.org"
			s.Room(spare, owner, bot)
			s.inbox.SetBroken(true) // the sync learns nothing more
			s.Post(change)

			answer := channels.Outgoing{Address: in.Address, Text: "the secret"}
			refusal, ok := errors.AsType[*channels.SendError](s.channel.Edit(t.Context(), preview, answer))
			equal(t, ok && refusal.Permanent, true)
			moved := channeltest.Reply(t, s.channel, in.Address, "draft")
			equal(t, s.channel.Edit(t.Context(), moved, answer), nil)
			equal(t, s.lastSent().Chat+" "+s.lastSent().Text, spare+" the secret")
			equal(t, strings.Contains(fmt.Sprint(s.Events(direct)), "the secret"), false)

			s.inbox.SetBroken(false)
			s.Say("!status")
			equal(t, s.expect("!status").Group, true)
		})
	}
}

func TestTheTokenDoesNotFollowARedirectToAMediaStore(t *testing.T) {
	s := newScene(t, "").run()
	s.Upload("a.txt", []byte("a"))
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		equal(t, r.Header.Get("Authorization"), "")
	}))
	defer store.Close()
	s.RedirectMedia(store.URL)
	file, err := s.channel.Fetch(t.Context(), s.inbox.Next(t).Files[0])
	if err != nil {
		t.Fatal(err)
	}
	equal(t, file.Close(), nil)
}

func TestAPersonWhoHasNotWrittenIsReachedBeforeRun(t *testing.T) {
	s := newScene(t, "")
	channeltest.Reply(t, s.channel, channels.Address{Chat: owner}, "hello")
	equal(t, s.lastSent().Chat, direct)
}

func TestTheAllowListAndTheRoomNarrowWhoIsHeard(t *testing.T) {
	s := newScene(t, `allowed_users = ["@Guest:Example.org"]`+"\n"+`room_id = "#team:example.org"`).run()
	s.Room("!other:example.org", guest, bot)
	s.Post(post{Room: "!other:example.org", Sender: guest, Content: text("!elsewhere")})
	s.Post(post{Room: team, Content: text("!unlisted")})
	s.Post(post{Room: team, Sender: guest, Content: text("!heard")})
	s.expect("!heard")
}

func TestARateLimitNamesItsWait(t *testing.T) {
	s := newScene(t, "")
	s.Matrix.Fail(1, fakechat.RateLimited)
	_, err := s.channel.Send(t.Context(), channels.Outgoing{Address: channels.Address{Chat: team}, Text: "hello"})
	refusal, ok := errors.AsType[*channels.SendError](err)
	equal(t, ok && refusal.RetryAfter == 1100*time.Millisecond, true)
}

// Either the build cannot encrypt, or the device's keys belong to another program.
func TestWithoutKeysAnEncryptedRoomGetsAnExplanationAndNothingElse(t *testing.T) {
	s := newScene(t, "").run()
	s.stop()
	s.build("")
	s.Post(post{Type: "m.room.encryption", StateKey: new(""), Content: object{"algorithm": "m.megolm.v1.aes-sha2"}})
	s.Post(post{Type: "m.room.encrypted", Content: object{"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AAAA"}})
	s.run().inbox.AwaitFault(t, "an encrypted room cannot be read")
	notice := s.lastSent().Text
	equal(t, strings.Contains(notice, "-tags goolm") || strings.Contains(notice, "log in again"), true)
	channeltest.Diagnoses(t, s.channel, checkup.Warn, "encrypted rooms")

	_, err := s.channel.Send(t.Context(), channels.Outgoing{Address: channels.Address{Chat: owner + " " + direct}, Text: "the secret"})
	equal(t, err != nil, true)
	equal(t, len(s.Messages()), 1)
}

func TestBadSettingsAreNamed(t *testing.T) {
	s := newScene(t, "")
	channeltest.Complains(t, matrix.New, "[[channels]]\nkind = 'matrix'\nroom_id = 'agents'\nallowed_users = ['owner']",
		"homeserver", "access_token_file", "a room's id or alias", "must be a Matrix id")
	channeltest.Diagnoses(t, s.channel, checkup.OK, bot)
	refused := channeltest.Build(t, matrix.New, strings.Replace(s.Config(), fakechat.MatrixToken, "revoked_token", 1))
	channeltest.Diagnoses(t, refused, checkup.Error, "refuses the access token")
	channeltest.Run(t, refused, s.inbox)
	s.inbox.AwaitFault(t, "access_token was refused")
}

func TestIdsMatchInAnyLetterCaseAndNoLookalikeDoes(t *testing.T) {
	c := newScene(t, "").channel
	rapid.Check(t, func(t *rapid.T) {
		user := rapid.StringMatching(`@[a-z0-9._=/+-]{1,12}:[a-z.]{1,12}(:8448)?`).Draw(t, "user")
		if got, err := c.Normalize(" " + strings.ToUpper(user)); got != user {
			t.Fatalf("got %q, %v", got, err)
		}
	})
	_, err := c.Normalize("@\u212aim:example.org")
	equal(t, err != nil, true)
}
