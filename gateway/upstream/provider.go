package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/config"
)

// The ways in which a call fails before the network does.
var (
	ErrNoKey  = errors.New("its key cannot be read")
	ErrSilent = errors.New("it was silent for longer than timeout_seconds")
)

// Provider is a service that runs models.
type Provider struct {
	ID       string
	Type     string // its backend_type
	OnSwitch string

	table        *config.Table
	urlKey       string
	base         *url.URL
	key          config.Credential
	extraHeaders map[string]config.Template
	protocols    []wire.Protocol
	timeout      time.Duration
	transport    http.RoundTripper

	access  atomic.Pointer[access]
	listing listing
}

// access is the provider's key and headers, with their secrets filled in.
type access struct {
	key    string
	header http.Header
}

// Call is one request to a provider.
type Call struct {
	Method   string
	Path     string // under the base URL
	Query    string
	Protocol wire.Protocol
	Caller   string
	Header   http.Header // Do adds to it
	Body     payload.Body
}

// Do sends call and follows no redirect. The provider may be silent for its timeout at a
// stretch, so a stream may last as long as it keeps coming.
func (p *Provider) Do(ctx context.Context, call Call) (*http.Response, error) {
	if err := p.authorize(call); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoKey, err)
	}
	address := *p.base
	address.Path += call.Path
	address.RawQuery = strings.Trim(address.RawQuery+"&"+call.Query, "&")
	request := http.Request{Method: call.Method, URL: &address, Header: call.Header, Host: call.Header.Get("Host")}
	if request.ContentLength = call.Body.Len(); request.ContentLength > 0 {
		request.Body, _ = call.Body.Open()
		request.GetBody = call.Body.Open
	}

	ctx, cancel := context.WithCancelCause(ctx)
	watched := &watchedBody{cancel: cancel, timeout: p.timeout, timer: time.AfterFunc(p.timeout, func() { cancel(ErrSilent) })}
	response, err := p.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		watched.stop()
		return nil, err
	}
	watched.body, response.Body = response.Body, watched
	return response, nil
}

func (p *Provider) authorize(call Call) error {
	known, err := p.resolveAccess()
	if err != nil {
		return err
	}
	if call.Protocol == wire.Messages {
		if known.key != "" { // services differ on which of the two headers they read
			call.Header.Set("X-Api-Key", known.key)
		}
		if call.Header.Get("Anthropic-Version") == "" {
			call.Header.Set("Anthropic-Version", "2023-06-01")
		}
	}
	if p.Type == Helicone && call.Caller != "" {
		call.Header.Set("Helicone-User-Id", call.Caller)
	}
	maps.Copy(call.Header, known.header)
	return nil
}

// resolveAccess reads the secrets until it has succeeded once.
func (p *Provider) resolveAccess() (*access, error) {
	if known := p.access.Load(); known != nil {
		return known, nil
	}
	key, err := p.key.Resolve()
	if err != nil {
		return nil, err
	}
	known := &access{key: key, header: http.Header{}}
	if key != "" {
		known.header.Set("Authorization", "Bearer "+key)
	}
	for name, template := range p.extraHeaders {
		value, err := template.Resolve()
		if err != nil {
			return nil, err
		}
		known.header.Set(name, value)
	}
	p.access.Store(known)
	return known, nil
}

// watchedBody ends the call when nothing has been read from it for timeout.
type watchedBody struct {
	body    io.ReadCloser
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	return b.body.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.body.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}
