package whatsapp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	owner    = "+15555550001"
	ownerLID = "lid:100"
	table    = "[[channels]]\nkind = 'whatsapp'\nenabled = true\n"
)

// fakeLink keeps each message until it is acknowledged. It is also the owner's phone.
type fakeLink struct {
	mu       sync.Mutex
	unpaired bool
	queue    []message
	last     message
	count    int
	shown    []channeltest.Shown
}

func (f *fakeLink) factory(cfg config.Channel, log *slog.Logger) channels.Channel {
	return build(cfg, log, func(string, string, *slog.Logger) link { return f })
}

func (f *fakeLink) locked(job func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	job()
}

func (f *fakeLink) connect(ctx context.Context, to listener) (err error) {
	if account, _ := f.account(ctx); account == "" {
		err = to.showQR("▀▄")
		for account == "" && pause.For(ctx, time.Millisecond) {
			account, _ = f.account(ctx)
		}
		return err
	}
	for to.connected(); err == nil && pause.For(ctx, time.Millisecond); {
		f.locked(func() {
			if len(f.queue) == 0 {
				return
			}
			if err = to.receive(f.queue[0]); err == nil {
				f.queue = f.queue[1:]
			}
		})
	}
	return err
}

func (f *fakeLink) account(context.Context) (account string, _ error) {
	f.locked(func() {
		if !f.unpaired {
			account = "+15555550100"
		}
	})
	return account, nil
}

func (f *fakeLink) show(chat string, shown channeltest.Shown) error {
	if chat != owner {
		return errors.New("no such chat")
	}
	f.locked(func() { f.shown = append(f.shown, shown) })
	return nil
}

func (f *fakeLink) sendText(_ context.Context, chat, _, text string) error {
	return f.show(chat, channeltest.Shown{Text: text})
}

func (f *fakeLink) sendFile(_ context.Context, chat, _ string, file artifacts.File, data []byte) error {
	return f.show(chat, channeltest.Shown{Text: file.Caption, File: data})
}

func (f *fakeLink) typing(_ context.Context, chat string) error {
	return f.show(chat, channeltest.Shown{})
}

func (*fakeLink) download(_ context.Context, ref string) ([]byte, error) { return []byte(ref), nil }

// deliver gives a message an id and the owner as its sender, unless it has them.
func (f *fakeLink) deliver(m message) {
	f.locked(func() {
		if f.count++; m.id == "" {
			m.id = fmt.Sprintf("3A%020d", f.count)
		}
		if m.number+m.lid == "" {
			m.number, m.lid = owner, ownerLID
		}
		f.queue, f.last = append(f.queue, m), m
	})
}

func (f *fakeLink) Say(text string) { f.deliver(message{text: text}) }
func (f *fakeLink) Repeat()         { f.deliver(f.last) }

func (f *fakeLink) Upload(name string, data []byte) {
	f.deliver(message{file: &channels.RemoteFile{Ref: string(data), Name: name}})
}

func (f *fakeLink) Shown() (shown []channeltest.Shown) {
	f.locked(func() { shown = slices.Clone(f.shown) })
	return shown
}
