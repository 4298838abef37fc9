//go:build real && goolm

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/realmatrix"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

// dendriteScene is a daemon with a bot account of its own, and its owner in a room with it.
type dendriteScene struct {
	*testing.T
	realmatrix.Room
	server realmatrix.Server
	bot    *mautrix.Client
	home   *daemon.Home
	daemon *daemon.Process
}

func newDendriteScene(t *testing.T, encrypted bool) *dendriteScene {
	t.Parallel()
	server := realmatrix.Start(t) // its own, since its SQLite stores do not bear several busy clients
	name := strings.ToLower(filepath.Base(t.Name()))
	owner := server.NewPerson(t, "owner_"+name)
	s := &dendriteScene{T: t, server: server, bot: server.Register(t, "bot_"+name)}
	s.home = daemon.NewHome(t, fmt.Sprintf(`
[[identities]]
id = "owner"
aliases = [{ channel = "matrix", id = %q }]
[[agents]]
id = "alpha"
tools = "ask"
%s
[[routing]]
identity = "owner"
default_agent = "alpha"
[[channels]]
kind = "matrix"
enabled = true
homeserver = %q
access_token_file = "~/token"
`, strings.ToUpper(string(owner.UserID)), scripted.Config(t.TempDir()), server.URL))
	s.home.Write("token", s.bot.AccessToken)
	s.daemon = s.home.Serve()
	s.Room = owner.Open(encrypted, s.bot.UserID)
	s.Until("the bot to join", func() bool {
		members, err := s.JoinedMembers(t.Context(), s.ID)
		return err == nil && len(members.Joined) == 2
	})
	return s
}

func (s *dendriteScene) expect(text, want string) realmatrix.Message {
	s.Helper()
	s.Say(text)
	return s.Await(want)
}

func (s *dendriteScene) converse(encrypted bool, missed int) {
	first := s.expect("hello", "ECHO[hello] prior=0")
	s.Send(&event.MessageEventContent{MsgType: event.MsgText, Body: "why?", RelatesTo: (&event.RelatesTo{}).SetReplyTo(first.ID)})
	holds(s.T, s.Await("why?").Body, "ECHO[hello] prior=0", "prior=1")

	s.SendFile("notes.bin", "keep this", []byte("inbound\x00bytes"))
	s.Await("keep this")
	var kept []byte
	_ = filepath.WalkDir(s.home.Path(".local"), func(path string, _ os.DirEntry, _ error) error {
		if strings.HasSuffix(path, "notes.bin") {
			kept, _ = os.ReadFile(path)
		}
		return nil
	})
	equal(s.T, string(kept), "inbound\x00bytes")
	equal(s.T, s.home.Run("", "send", "--to", "owner", "--attach", s.home.Write("report.bin", "outbound\x00bytes"), "attached").Status, 0)
	report := s.Await("report.bin")
	equal(s.T, string(s.Download(report)), "outbound\x00bytes")
	equal(s.T, report.File != nil, encrypted)

	s.Tap(s.expect("ASK{make}", "wants to"), "✅")
	s.Await("chose=once")
	s.expect("streamed SLOW{8,100}", "ECHO[streamed")
	s.expect("**"+strings.Repeat("語", 9000)+"** the end", "the end")

	s.expect("!ping", "pong")
	s.daemon.Kill()
	for i := range missed {
		s.Say(fmt.Sprintf("!missed%dx", i))
	}
	s.Say("while you were down")
	s.daemon = s.home.Serve()
	s.Await("ECHO[while you were down]")
	for i := range missed {
		s.Await(fmt.Sprintf("missed%dx", i))
	}
	for _, message := range s.Messages {
		equal(s.T, message.Encrypted, encrypted)
		equal(s.T, message.Room, s.ID)
	}
}

func TestRealDendrite(t *testing.T) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { newDendriteScene(t, false).converse(false, 55) }) // more than a sync holds
	t.Run("encrypted", func(t *testing.T) {
		s := newDendriteScene(t, true)
		s.converse(true, 2)
		stores, _ := filepath.Glob(filepath.Join(s.home.State(), "matrix", "*"))
		equal(t, len(stores) > 0, true)
		for _, path := range stores {
			info, err := os.Stat(path)
			equal(t, err == nil && info.Mode().Perm() == 0o600, true)
		}
	})

	t.Run("late_key", func(t *testing.T) {
		s := newDendriteScene(t, true)
		sendKey := s.SayWithoutKey("patience")
		s.expect("!ping", "pong")
		s.daemon.Kill()
		sendKey()
		s.daemon = s.home.Serve()
		s.Await("ECHO[patience]")
	})

	t.Run("lost_keys", func(t *testing.T) {
		s := newDendriteScene(t, true)
		s.expect("hello", "ECHO[hello]")
		s.daemon.Stop()
		equal(t, os.RemoveAll(filepath.Join(s.home.State(), "matrix")), nil)
		s.daemon = s.home.Serve()
		s.expect("with no keys", "log in again")

		s.daemon.Stop()
		s.Say("for the old device")
		s.home.Write("token", s.server.Login(t, s.bot.UserID.Localpart()).AccessToken)
		s.daemon = s.home.Serve()
		equal(t, s.Await("could not decrypt").Encrypted, true)
		equal(t, s.expect("for the new device", "ECHO[for the new device] prior=1").Encrypted, true)
	})

	t.Run("third_member", func(t *testing.T) {
		s := newDendriteScene(t, true)
		gate := filepath.Join(t.TempDir(), "open")
		s.expect("private WAIT{"+gate+"}", "⚙")
		guest := s.server.NewPerson(t, "guest")
		_, err := s.InviteUser(t.Context(), s.ID, &mautrix.ReqInviteUser{UserID: guest.UserID})
		equal(t, err, nil)
		equal(t, os.WriteFile(gate, nil, 0o600), nil)
		answer := s.Await("ECHO[private")
		equal(t, answer.Room != s.ID && answer.Encrypted, true)

		s.Send(&event.MessageEventContent{MsgType: event.MsgText, Body: "to all", Mentions: &event.Mentions{UserIDs: []id.UserID{s.bot.UserID}}})
		equal(t, guest.Await("ECHO[to all] prior=0").Room, s.ID)
	})
}
