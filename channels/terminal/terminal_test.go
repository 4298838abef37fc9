package terminal_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/terminal"
)

type owner struct{ terminal.Owner }

func (owner) Operator() string { return "owner" }

// person types into a client, and types again what could not be stored.
type person struct {
	t       *testing.T
	options terminal.ClientOptions
	connect sync.Once
	client  *terminal.Client
	last    terminal.Message

	mu    sync.Mutex
	shown []channeltest.Shown
}

func (p *person) Say(text string) { p.send(terminal.Message{Text: text}) }

func (p *person) Upload(name string, data []byte) {
	path := filepath.Join(p.t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		p.t.Fatal(err)
	}
	p.send(terminal.Message{Files: []string{path}})
}

func (p *person) send(message terminal.Message) {
	p.mu.Lock()
	p.last = message
	p.mu.Unlock()
	p.connect.Do(func() {
		var err error
		if p.client, err = terminal.Connect(p.t.Context(), p.options); err != nil {
			p.t.Fatal(err)
		}
		var reading sync.WaitGroup
		reading.Go(func() { p.read(p.t.Context()) })
		p.t.Cleanup(reading.Wait)
	})
	p.client.Send(message)
}

func (p *person) read(ctx context.Context) {
	for {
		event, err := p.client.Next(ctx)
		if err != nil {
			return
		}
		p.mu.Lock()
		if event.Fault != "" {
			p.client.Send(p.last)
		}
		if reply := event.Reply; reply != nil {
			shown := channeltest.Shown{Text: reply.Text}
			if reply.File != nil {
				shown.File, _ = os.ReadFile(reply.File.Path)
			}
			p.shown = append(p.shown, shown)
			p.client.Shown(reply)
		}
		p.mu.Unlock()
	}
}

func (p *person) Shown() []channeltest.Shown {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.shown)
}

func TestTheChannelSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) {
		dir := t.TempDir()
		return terminal.NewServer(terminal.Options{StateDir: dir, Owner: owner{}}),
			&person{t: t, options: terminal.ClientOptions{StateDir: dir, Vacant: func() error { return nil }}}
	}}.Run(t)
}

func TestReachingTheSocketIsNotEnoughWithoutTheCookie(t *testing.T) {
	t.Chdir(t.TempDir())
	channeltest.Run(t, terminal.NewServer(terminal.Options{StateDir: ".", Owner: owner{}}), &channeltest.Inbox{})
	var conn net.Conn
	channeltest.Eventually(t, "the socket", func() bool {
		conn, _ = net.Dial("unix", "control.sock")
		return conn != nil
	})
	defer conn.Close()
	fmt.Fprintln(conn, `{"version": 1, "cookie": "", "conversation": "c"}`)
	if answer, _ := io.ReadAll(conn); len(answer) > 0 {
		t.Errorf("the server answered %s", answer)
	}
}
