//go:build whatsapp

package whatsapp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/skip2/go-qrcode"
	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/store/sqlstore"
	"go.mau.fi/whatsmeow/types/events"
	waLog "go.mau.fi/whatsmeow/util/log"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/sqlite"
)

const (
	// longWait follows a refusal that reconnecting at once would only make worse.
	longWait      = 10 * time.Minute
	maxLostPings  = 3
	transferLimit = 5 * time.Minute
)

var (
	errReconnect = errors.New("WhatsApp asks for a new connection")
	errUnlinked  = errors.New("this device was unlinked from the account")
)

// meow is the link through whatsmeow.
type meow struct {
	store, pairPhone string
	log              *slog.Logger
	client           atomic.Pointer[whatsmeow.Client] // nil unless logged in
}

func newLink(store, pairPhone string, log *slog.Logger) link {
	return &meow{store: store, pairPhone: pairPhone, log: log}
}

func (m *meow) withDevice(ctx context.Context, job func(*store.Device) error) error {
	db, err := sqlite.OpenForLibrary(m.store)
	if err != nil {
		return err
	}
	defer db.Close()
	keys := sqlstore.NewWithDB(db, "sqlite3", logger{m.log})
	if err := keys.Upgrade(ctx); err != nil {
		return fmt.Errorf("opening %s: %w", m.store, err)
	}
	device, err := keys.GetFirstDevice(ctx)
	if err != nil {
		return fmt.Errorf("reading %s: %w", m.store, err)
	}
	return job(device)
}

func (m *meow) account(ctx context.Context) (number string, err error) {
	if _, err := os.Stat(m.store); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	err = m.withDevice(ctx, func(device *store.Device) error {
		if device.ID != nil {
			number = accountOf(*device.ID)
		}
		return nil
	})
	return number, err
}

func (m *meow) connect(ctx context.Context, to listener) error {
	err := m.stay(ctx, to)
	if !errors.Is(err, errUnlinked) {
		return err
	}
	// whatsmeow deletes the device too, but closing the connection may have cut that short.
	return errors.Join(err, m.withDevice(ctx, func(device *store.Device) error {
		if device.ID == nil {
			return nil
		}
		return device.Delete(ctx)
	}))
}

func (m *meow) stay(ctx context.Context, to listener) error {
	return m.withDevice(ctx, func(device *store.Device) error {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		client := whatsmeow.NewClient(device, logger{m.log})
		// By default a message is acknowledged as it arrives, and cannot be decrypted a second time.
		client.SynchronousAck, client.EnableDecryptedEventBuffer = true, true
		client.EnableAutoReconnect, client.DisableLoginAutoReconnect = false, true
		client.ManualHistorySyncDownload = true // the account's past chats are none of our business
		client.SetMediaHTTPClient(&http.Client{Transport: cappedTransport{}})
		client.AddEventHandlerWithSuccessStatus(func(news any) bool {
			if ctx.Err() == nil {
				if err := m.handle(ctx, client, to, news); err != nil {
					end(err)
				}
			}
			return ctx.Err() == nil
		})
		var codes <-chan whatsmeow.QRChannelItem
		if device.ID == nil {
			var err error
			if codes, err = client.GetQRChannel(ctx); err != nil {
				return err
			}
		}
		defer m.client.Store(nil)
		defer client.Disconnect()
		if err := client.ConnectContext(ctx); err != nil {
			return fmt.Errorf("connecting to WhatsApp: %w", err)
		}
		if codes != nil {
			if err := m.pair(ctx, client, codes, to); err != nil {
				return err
			}
		}
		if <-ctx.Done(); errors.Is(context.Cause(ctx), errReconnect) {
			return nil
		}
		return context.Cause(ctx)
	})
}

// pair returns nil once an account is linked.
func (m *meow) pair(ctx context.Context, client *whatsmeow.Client, codes <-chan whatsmeow.QRChannelItem, to listener) error {
	for first := true; ; first = false {
		var item whatsmeow.QRChannelItem
		select {
		case item = <-codes:
		case <-ctx.Done():
		}
		switch {
		case item.Event == whatsmeow.QRChannelSuccess.Event || errors.Is(context.Cause(ctx), errReconnect):
			return nil
		case item.Event != whatsmeow.QRChannelEventCode:
			cause := errors.Join(item.Error, context.Cause(ctx))
			m.log.Info("linking ended", "event", item.Event, "error", cause)
			return later(errors.New("no account was linked; a new code comes in ten minutes, or on a restart"))
		case m.pairPhone == "":
			code, err := qrcode.New(item.Code, qrcode.Low)
			if err == nil {
				err = to.showQR(code.ToSmallString(false))
			}
			if err != nil {
				return err
			}
		case first:
			code, err := client.PairPhone(ctx, m.pairPhone, true, whatsmeow.PairClientChrome, "Chrome (Linux)")
			if err != nil {
				return later(fmt.Errorf("asking for a code for whatsapp_pair_phone: %w", err))
			}
			to.showCode(code)
		}
	}
}

func later(err error) error { return &channels.SendError{RetryAfter: longWait, Err: err} }

// handle returns an error if the connection must end.
func (m *meow) handle(ctx context.Context, client *whatsmeow.Client, to listener, news any) error {
	switch news := news.(type) {
	case *events.Connected:
		m.client.Store(client)
		to.connected()
	case *events.Message, *events.UndecryptableMessage:
		if read, ok := translate(ctx, client.Store, news); ok {
			return to.receive(read)
		}
	case *events.ManualLoginReconnect:
		return errReconnect
	case *events.Disconnected:
		return errors.New("the connection to WhatsApp was lost")
	case *events.KeepAliveTimeout:
		if news.ErrorCount >= maxLostPings {
			return errors.New("WhatsApp has stopped answering")
		}
	case *events.StreamError:
		return fmt.Errorf("WhatsApp ended the connection with code %s", news.Code)
	case *events.LoggedOut:
		return errUnlinked
	case events.PermanentDisconnect:
		return later(errors.New("WhatsApp ended the connection: " + news.PermanentDisconnectDescription()))
	}
	return nil
}

// logger passes on whatsmeow's warnings. Its lower levels hold people's messages.
type logger struct{ log *slog.Logger }

func (l logger) Errorf(format string, args ...any) { l.Warnf(format, args...) }
func (l logger) Warnf(format string, args ...any) {
	l.log.Warn("whatsmeow: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}
func (logger) Infof(string, ...any)      {}
func (logger) Debugf(string, ...any)     {}
func (l logger) Sub(string) waLog.Logger { return l }
