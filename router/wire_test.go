package router_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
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
	"github.com/calciforge/calciforge/sessions"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wire is a channel whose far end is the test.
type wire struct {
	host   *adapters.Host
	router *router.Router
	store  *sessions.Store

	inbox     channels.Inbox
	listening chan struct{}
	outgoing  chan channels.Outgoing
	fault     atomic.Pointer[func(channels.Outgoing) error]
	posted    int
}

func (*wire) Capabilities() channels.Capabilities {
	return channels.Capabilities{TrustedSenders: true, MaxFileSize: 1 << 20}
}

func (w *wire) Run(ctx context.Context, inbox channels.Inbox) error {
	w.inbox = inbox
	close(w.listening)
	<-ctx.Done()
	return nil
}

func (w *wire) Send(_ context.Context, message channels.Outgoing) (string, error) {
	if err := (*w.fault.Load())(message); err != nil {
		return "", err
	}
	w.outgoing <- message
	return "", nil
}

// fail has each send from now on fail with the error, if any, that fault gives for it.
func (w *wire) fail(fault func(channels.Outgoing) error) { w.fault.Store(&fault) }

func (w *wire) heal() { w.fail(func(channels.Outgoing) error { return nil }) }

// start runs a router with the agents one and two.
func start(t testing.TB, one adapters.Agent, keys string) *wire {
	cfg, err := config.Parse("config.toml", "[[agents]]\nid = 'one'\nkind = 'x'\n"+keys+"\n[[agents]]\nid = 'two'\nkind = 'x'\nallow_model_override = true")
	if err != nil {
		t.Fatal(err)
	}
	w := &wire{listening: make(chan struct{}), outgoing: make(chan channels.Outgoing, 100)}
	w.heal()
	w.host = &adapters.Host{Log: slog.New(slog.DiscardHandler), Config: cfg, Dirs: config.Dirs{Home: t.TempDir(), Data: t.TempDir()}}
	if w.store, err = sessions.Open(filepath.Join(w.host.Dirs.State(), "state.db")); err != nil {
		t.Fatal(err)
	}
	w.router = router.New(w.store, w.host)
	t.Cleanup(func() {
		w.router.Close()
		w.store.Close()
	})
	err = w.router.Use(router.Cast{
		Config: cfg, Vault: noVault{}, Gateway: gateway.New(cfg, gateway.Options{}), Agents: map[string]adapters.Agent{"one": one, "two": demo()},
		Channels: []router.Channel{{Config: config.Channel{ID: "wire", Kind: channels.Terminal}, Channel: w}},
	})
	if err != nil {
		t.Fatal(err)
	}
	<-w.listening
	return w
}

// post returns once the message is stored.
func (w *wire) post(t rapid.TB, text string, files ...channels.RemoteFile) (id string) {
	w.posted++
	message := channels.Incoming{ID: fmt.Sprint(w.posted), Sender: "owner", Address: channels.Address{Chat: "c"}, Text: text, Files: files}
	if err := w.inbox.Receive(context.Background(), "", message); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return message.ID
}

// await gathers what is sent up to the last reply to a message, or to a request for approval.
func (w *wire) await(t rapid.TB, id string) (replies []channels.Outgoing) {
	for {
		select {
		case reply := <-w.outgoing:
			if replies = append(replies, reply); reply.About.Source == id && (reply.About.Last || reply.About.Approval != "") {
				return replies
			}
		case <-time.After(time.Minute):
			t.Fatalf("message %s got no last reply, after %+v", id, replies)
		}
	}
}

func (w *wire) say(t rapid.TB, text string) []channels.Outgoing { return w.await(t, w.post(t, text)) }

// eventually waits until done holds of the store.
func (w *wire) eventually(t testing.TB, done func(*sessions.Tx) bool) {
	t.Helper()
	for deadline, held := time.Now().Add(time.Minute), false; !held; time.Sleep(time.Millisecond) {
		if err := w.store.Do(func(tx *sessions.Tx) { held = done(tx) }); err != nil || time.Now().After(deadline) {
			t.Fatalf("the store never came to the state expected: %v", err)
		}
	}
}

// shown is replies as a person sees them, a file by its name in brackets.
func shown(replies []channels.Outgoing) string {
	var lines []string
	for _, reply := range replies {
		if reply.File != nil {
			reply.Text = "[" + reply.File.Name + "]"
		}
		lines = append(lines, reply.Text)
	}
	return strings.Join(lines, "\n")
}

func holds(t testing.TB, replies []channels.Outgoing, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(shown(replies), want) {
			t.Errorf("%q is missing from:\n%s", want, shown(replies))
		}
	}
}

type noVault struct{}

func (noVault) Names() ([]string, error)            { return nil, errors.ErrUnsupported }
func (noVault) Set(map[string]string, bool) error   { return errors.ErrUnsupported }
func (noVault) Link(string, string) (string, error) { return "", errors.ErrUnsupported }

func demo() adapters.Agent { return echo.New(config.Agent{}, nil) }

// acting is a local agent that a function plays.
type acting func(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error)

func (acting) Traits() adapters.Traits { return adapters.Traits{Timeout: time.Hour, Local: true} }
func (acting) Close() error            { return nil }

func (a acting) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	return a(ctx, turn, events)
}
