package openclaw

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/pause"
)

const (
	inboundPath     = "/calciforge/inbound"
	maxResponseSize = 64 << 10
)

// Bridge hands turns to the plugin, whose answers come back through the callback package.
type Bridge struct {
	settings Settings
	host     *adapters.Host
	client   *http.Client

	mu      sync.Mutex
	release func() // of the reply listener, once that is open
}

var (
	_ adapters.Starter    = (*Bridge)(nil)
	_ adapters.Reattacher = (*Bridge)(nil)
)

// NewBridge returns an agent that has not started.
func NewBridge(settings Settings, host *adapters.Host) *Bridge {
	return &Bridge{settings: settings, host: host, client: settings.httpClient()}
}

// Traits implements adapters.Agent.
func (b *Bridge) Traits() adapters.Traits { return b.settings.traits() }

// Start listens for replies, which may be owed from before a restart.
func (b *Bridge) Start(context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.release != nil || b.settings.ReplyAddr == "" {
		return nil
	}
	token, err := b.settings.ReplyToken()
	if token == "" {
		return fail(adapters.NotLoggedIn, err, "Its reply_auth_token is missing or cannot be read. Set it to the plugin's replyAuthToken, and restart.")
	}
	if b.release, err = callback.Listen(b.host, b.settings.ReplyAddr, b.settings.ID, token); err != nil {
		return fail(adapters.Unavailable, err, "Its reply port cannot be opened. Free that port or change reply_port, and restart.")
	}
	return nil
}

// Close implements adapters.Agent.
func (b *Bridge) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.release != nil {
		b.release()
	}
	b.client.CloseIdleConnections()
	return nil
}

// Run returns no answer itself: the callback settles the turn, which ends ctx.
func (b *Bridge) Run(ctx context.Context, turn adapters.Turn, events adapters.Events) (adapters.Result, error) {
	handle := callback.Handle(b.settings.sessionKey(turn))
	if !resumable(turn.Session, handle) {
		return adapters.Result{}, adapters.ErrSessionLost
	}
	if err := b.Start(ctx); err != nil {
		return adapters.Result{}, err
	}
	if err := events.Detach(handle); err != nil {
		return adapters.Result{}, notDetached(ctx, err)
	}
	err := b.post(ctx, turn)
	for _, delay := range connectRetries {
		if isUnreachable(err) && pause.For(ctx, delay) {
			err = b.post(ctx, turn)
		}
	}
	if failure, refused := errors.AsType[*adapters.Failure](err); refused {
		return adapters.Result{}, b.giveUp(ctx, turn, failure)
	}
	if err != nil { // the response was lost, and the turn may be running
		return b.Reattach(ctx, turn, handle, events)
	}
	events.Session(handle)
	return adapters.Result{}, b.await(ctx, turn)
}

// giveUp ends a turn that the plugin never took. Were it left as abandoned, it would claim
// the session's next reply that has no request id.
func (b *Bridge) giveUp(ctx context.Context, turn adapters.Turn, failure *adapters.Failure) error {
	cause := context.Cause(ctx)
	if cause == nil {
		return failure
	}
	if !errors.Is(cause, adapters.ErrShutdown) {
		if _, err := b.host.Answers.Settle(context.WithoutCancel(ctx), b.settings.ID, turn.ID, adapters.Result{}, failure); err != nil {
			return errors.Join(cause, err)
		}
	}
	return cause
}

// Reattach hands the turn over again, in case it never arrived, but only to a plugin that
// ignores a request id which it has seen.
func (b *Bridge) Reattach(ctx context.Context, turn adapters.Turn, handle string, events adapters.Events) (adapters.Result, error) {
	events.Session(handle)
	for attempt := 0; ctx.Err() == nil; attempt++ {
		var plugin struct {
			Idempotent bool `json:"idempotent"`
		}
		err := b.Start(ctx) // the port may have been taken when we started
		if err == nil {
			err = b.request(ctx, http.MethodGet, nil, nil, &plugin)
		}
		if err == nil && plugin.Idempotent {
			err = b.post(ctx, turn)
		}
		// Even after a refusal the first hand-over may have worked, so the turn waits.
		if failure, ok := errors.AsType[*adapters.Failure](err); err == nil || ok && failure.Class != adapters.Unavailable {
			break
		}
		pause.For(ctx, backoff(attempt))
	}
	return adapters.Result{}, b.await(ctx, turn)
}

// await halts the run only on a stop. After a timeout or a shutdown, its answer is still wanted.
func (b *Bridge) await(ctx context.Context, turn adapters.Turn) error {
	<-ctx.Done()
	cause := context.Cause(ctx)
	if errors.Is(cause, adapters.ErrStopped) {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		if err := b.request(stopping, http.MethodDelete, url.Values{"requestId": {turn.ID}}, nil, nil); err != nil {
			b.host.Log.Warn("OpenClaw did not confirm a stop", "agent", b.settings.ID, "turn", turn.ID, "error", err)
		}
	}
	return cause
}

func (b *Bridge) post(ctx context.Context, turn adapters.Turn) error {
	body, err := newInbound(b.settings, turn)
	if err != nil {
		return unreadableFile(err)
	}
	defer body.Close()
	return b.request(ctx, http.MethodPost, nil, body, nil)
}

// request returns a *Failure only if the plugin has certainly not acted on it.
func (b *Bridge) request(ctx context.Context, method string, query url.Values, body *inbound, into any) error {
	token, err := b.settings.token()
	if err != nil {
		return err
	}
	target := b.settings.Endpoint.JoinPath(inboundPath)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return unreachable(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		request.Body, request.ContentLength = body, body.size
	}
	response, err := b.client.Do(request)
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		return failure
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseSize)) // the status decides
	if response.StatusCode == http.StatusGatewayTimeout {
		return errors.New("a proxy in front of OpenClaw gave up waiting for it")
	} else if response.StatusCode/100 != 2 {
		return refusal(response.StatusCode, content)
	}
	_ = json.Unmarshal(content, into) // another bridge may answer otherwise
	return nil
}

func refusal(status int, body []byte) *adapters.Failure {
	cause := fmt.Errorf("%s answered %d: %.300s", inboundPath, status, body)
	switch {
	case status == http.StatusUnauthorized:
		return fail(adapters.NotLoggedIn, cause, "OpenClaw refused the token. The agent's api_key must be the plugin's authToken.")
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fail(adapters.NotInstalled, cause, `OpenClaw has not loaded the calciforge-channel plugin. `+
			`Install it with "calciforge openclaw plugin", or set transport = "websocket".`)
	case status == http.StatusTooManyRequests:
		return fail(adapters.RateLimited, cause, "OpenClaw is taking no more requests for now. Try again shortly.")
	case status >= http.StatusInternalServerError:
		return fail(adapters.Unavailable, cause, "OpenClaw answered HTTP %d. It may be restarting: try again shortly.", status)
	default:
		return fail(adapters.Refused, cause, "OpenClaw refused the message with HTTP %d. The log has its reason.", status)
	}
}
