package openclaw

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/calciforge/calciforge/adapters"
)

const (
	defaultTimeout = 2 * time.Minute
	connectTimeout = 10 * time.Second
	// stopTimeout bounds the request that halts a run, so that a stop never hangs.
	stopTimeout = 3 * time.Second
)

// Settings describes one agent on an OpenClaw gateway.
type Settings struct {
	ID       string   // the agent's id here
	Endpoint *url.URL // the gateway, by http or https
	AgentID  string   // the agent's id in OpenClaw
	// Timeout is how long the router waits for a turn; 0 is two minutes.
	Timeout time.Duration
	// Token returns what the bridge plugin or the gateway wants from us.
	Token func() (string, error)
	// Dial replaces TCP, if it is not nil.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// SharesAgent means that another agent here is the same one in OpenClaw, so session keys name ID too.
	SharesAgent bool

	// SetsModel gives each session Turn.Model, or OpenClaw's default for "". WebSocket only.
	SetsModel bool

	// ReplyAddr is where the bridge's replies are taken, if they carry ReplyToken. With "",
	// the caller serves a callback.Handler that has admitted ID.
	ReplyAddr  string
	ReplyToken func() (string, error)
}

func (s Settings) traits() adapters.Traits {
	return adapters.Traits{Timeout: cmp.Or(s.Timeout, defaultTimeout), Remembers: true, Unrestricted: true, SlashCommands: true}
}

func (s Settings) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	dial := s.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	conn, err := dial(ctx, network, addr)
	if err != nil {
		return nil, unreachable(err)
	}
	return conn, nil
}

// httpClient uses no proxy and follows no redirect, so that the token goes to the gateway alone.
func (s Settings) httpClient() *http.Client {
	return &http.Client{
		// Node closes an idle connection after five seconds, which must not cross a request.
		Transport:     &http.Transport{DialContext: s.dial, IdleConnTimeout: 2 * time.Second, MaxIdleConnsPerHost: 16},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (s Settings) token() (string, error) {
	token, err := s.Token()
	if err != nil {
		return "", fail(adapters.NotLoggedIn, err, "Its api_key cannot be read. The log says why.")
	}
	return token, nil
}

// connectRetries are the pauses between attempts to reach a gateway before a turn fails.
var connectRetries = []time.Duration{250 * time.Millisecond, time.Second}

// backoff is the pause before the next attempt for a turn that may be running there.
func backoff(attempt int) time.Duration {
	return min(100*time.Millisecond<<min(attempt, 6), 5*time.Second)
}
