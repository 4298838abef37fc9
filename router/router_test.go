package router_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/echo"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/gateway"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/router"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wire is a channel whose far end is the test.
type wire struct {
	inbox    chan channels.Inbox
	outgoing chan channels.Outgoing
}

func (wire) Capabilities() channels.Capabilities { return channels.Capabilities{TrustedSenders: true} }

func (w wire) Run(ctx context.Context, inbox channels.Inbox) error {
	w.inbox <- inbox
	<-ctx.Done()
	return nil
}

func (w wire) Send(_ context.Context, message channels.Outgoing) (string, error) {
	w.outgoing <- message
	return "", nil
}

// start runs a router with the agents one and two, and returns a function that sends a message
// and gathers all that it leads to.
func start(t testing.TB, one adapters.Agent, keys string) func(t rapid.TB, text string) []channels.Outgoing {
	cfg, err := config.Parse("config.toml", "[[agents]]\nid = 'one'\nkind = 'x'\n"+keys+"\n[[agents]]\nid = 'two'\nkind = 'x'\nallow_model_override = true")
	if err != nil {
		t.Fatal(err)
	}
	dirs := config.Dirs{Home: t.TempDir(), Data: t.TempDir()}
	store, err := sessions.Open(filepath.Join(dirs.State(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	r := router.New(store, &adapters.Host{Log: slog.New(slog.DiscardHandler), Config: cfg, Dirs: dirs})
	t.Cleanup(func() {
		r.Close()
		store.Close()
	})
	w := wire{make(chan channels.Inbox, 1), make(chan channels.Outgoing, 100)}
	err = r.Use(router.Cast{
		Config: cfg, Vault: noVault{}, Gateway: gateway.New(cfg, gateway.Options{}), Agents: map[string]adapters.Agent{"one": one, "two": demo()},
		Channels: []router.Channel{{Config: config.Channel{ID: "wire", Kind: channels.Terminal}, Channel: w}},
	})
	if err != nil {
		t.Fatal(err)
	}
	inbox, sent := <-w.inbox, 0
	return func(t rapid.TB, text string) (replies []channels.Outgoing) {
		sent++
		id := fmt.Sprint(sent)
		if err := inbox.Receive(context.Background(), "", channels.Incoming{ID: id, Sender: "owner", Address: channels.Address{Chat: "c"}, Text: text}); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for {
			select {
			case reply := <-w.outgoing:
				if replies = append(replies, reply); reply.About.Source == id && (reply.About.Last || reply.About.Approval != "") {
					return replies
				}
			case <-time.After(time.Minute):
				t.Fatalf("%q got no last reply, after %+v", text, replies)
			}
		}
	}
}

type noVault struct{}

func (noVault) Names() ([]string, error)            { return nil, errors.ErrUnsupported }
func (noVault) Set(map[string]string, bool) error   { return errors.ErrUnsupported }
func (noVault) Link(string, string) (string, error) { return "", errors.ErrUnsupported }

func demo() adapters.Agent { return echo.New(config.Agent{}, nil) }

func TestEveryMessageIsAnsweredAndNoCommandReachesAnAgent(t *testing.T) {
	say := start(t, demo(), "")
	var names []string
	for _, command := range commands.Table() {
		names = append(names, "!"+command.Name, " !"+strings.ToUpper(command.Name), "!"+command.Name+"xyz")
	}
	word := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"one", "TWO", "one,two", "drop", "clear", "all", "1", "#2", "..", "/", "reset", "\xff", "\x00"}))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(names).Draw(t, "name")
		replies := say(t, name+" "+strings.Join(rapid.SliceOfN(word, 0, 3).Draw(t, "words"), " "))
		asksAnAgent := map[string]bool{"!ask": true, "!btw": true}[strings.ToLower(strings.TrimSpace(name))]
		for _, reply := range replies {
			if strings.Contains(reply.Text, echo.Label) && !asksAnAgent {
				t.Fatalf("an agent answered: %q", reply.Text)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, seed := range []string{"hello", "!ask one,two hi", "!queue drop #1", "!deny 2abcde no", "!cd /", "1", "!\xff"} {
		f.Add(seed)
	}
	say := start(f, demo(), "")
	f.Fuzz(func(t *testing.T, text string) {
		if replies := say(t, text); replies[len(replies)-1].Text == "" {
			t.Errorf("%q got an empty reply", text)
		}
	})
}

// asker takes longer to be approved than its turn may run.
type asker struct{ adapters.Agent }

func (asker) Run(ctx context.Context, _ adapters.Turn, events adapters.Events) (adapters.Result, error) {
	decision := events.Approve(ctx, adapters.Approval{Action: "run a command", Detail: "make"})
	return adapters.Result{Text: fmt.Sprintf("%+v", decision)}, context.Cause(ctx)
}

func TestTheTimeThatAPersonTakesIsNotTheAgents(t *testing.T) {
	say := start(t, asker{demo()}, "tools = 'ask'\ntimeout_ms = 1000")
	say(t, "go")
	time.Sleep(1200 * time.Millisecond)
	if reply := say(t, "!why")[0].Text; !strings.Contains(reply, "for your approval") {
		t.Errorf("the turn did not wait: %s", reply)
	}
}
