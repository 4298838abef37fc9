package signal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	maxSilence = time.Minute // signal-cli writes a comment every 15 seconds
	maxEvent   = 4 << 20
	storePause = 250 * time.Millisecond
)

func (c *channel) Run(ctx context.Context, inbox channels.Inbox) error {
	defer c.http.CloseIdleConnections()
	c.store(ctx, inbox)
	remote.Keep(ctx, inbox, func() error { return c.listen(ctx, inbox) })
	return nil
}

func (c *channel) listen(ctx context.Context, inbox channels.Inbox) error {
	streaming, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watchdog := time.AfterFunc(maxSilence, func() { stop(errors.New("it stopped answering")) })
	defer watchdog.Stop()
	stream, err := c.subscribe(streaming)
	if err != nil {
		return err
	}
	defer stream.Close()
	inbox.Health(nil)
	lines := bufio.NewScanner(stream)
	for lines.Buffer(nil, maxEvent); lines.Scan(); watchdog.Reset(maxSilence) {
		watchdog.Stop()
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			c.unstored = append(c.unstored, c.read(data)...)
			c.store(ctx, inbox)
		}
	}
	return fmt.Errorf("the connection to signal-cli was lost: %w", cmp.Or(context.Cause(streaming), lines.Err(), io.EOF))
}

// subscribe names the account, so as not to take the messages of the daemon's other accounts.
// Some versions of signal-cli decode the query twice, and then know no such account.
func (c *channel) subscribe(ctx context.Context) (io.ReadCloser, error) {
	escaped, status := url.QueryEscape(c.account), 0
	for _, account := range []string{escaped, url.QueryEscape(escaped)} {
		response, err := c.http.Open(ctx, remote.Request{Method: http.MethodGet, URL: c.URL + "/api/v1/events?account=" + account})
		if err != nil {
			return nil, fmt.Errorf("signal-cli cannot be reached: %w", err)
		}
		if status = response.StatusCode; status == http.StatusOK {
			return response.Body, nil
		}
		_ = response.Body.Close()
	}
	if status == http.StatusBadRequest {
		return nil, fmt.Errorf("signal-cli has no account %s: register or link it, or change signal_account", c.account)
	}
	return nil, fmt.Errorf("signal_cli_url answered %d: it should be where `signal-cli daemon --http` listens", status)
}

// store keeps trying with the stream left open, since what is on its way would be lost with it.
func (c *channel) store(ctx context.Context, inbox channels.Inbox) {
	for failed := false; len(c.unstored) > 0; failed = true {
		err := inbox.Receive(ctx, "", c.unstored...)
		if err == nil {
			if c.unstored = nil; failed {
				inbox.Health(nil)
			}
			return
		}
		if inbox.Health(fmt.Errorf("storing messages: %w", err)); !pause.For(ctx, storePause) {
			return
		}
	}
}
