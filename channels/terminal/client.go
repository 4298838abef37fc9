package terminal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// ClientOptions says who a client is.
type ClientOptions struct {
	StateDir string
	Config   string
	Identity string // "" is the first operator
	// Adopts is for a person at a keyboard: they see progress, and what other clients left behind.
	Adopts bool
	// NeedsDaemon refuses an owner that is only another terminal.
	NeedsDaemon bool
	// Vacant is called whenever nothing answers on the socket. It may take the state over.
	Vacant func() error
}

// Client is a conversation that outlasts a change of the state's owner: it connects again and
// repeats the messages that were not yet stored.
type Client struct {
	// History is what the person last typed in a terminal, the latest first.
	History []string

	options      ClientOptions
	conversation string
	decoder      *json.Decoder

	mu       sync.Mutex
	conn     net.Conn
	unstored []Message
}

// ErrNoDaemon answers a client that needs a daemon.
var ErrNoDaemon = errors.New("no daemon is running: start one with `calciforge serve` or `calciforge service install`")

// refusal is the server's reason for turning a client away.
type refusal string

func (r refusal) Error() string { return string(r) }

// Connect returns once the owner of the state has welcomed the client.
func Connect(ctx context.Context, options ClientOptions) (*Client, error) {
	c := &Client{options: options, conversation: fmt.Sprintf("%d-%s", os.Getpid(), rand.Text()[:10])}
	return c, c.connect(ctx)
}

func (c *Client) connect(ctx context.Context) error {
	const patience = time.Minute
	greeting := hello{Config: c.options.Config, Identity: c.options.Identity, Conversation: c.conversation, Adopts: c.options.Adopts}
	greeting.NeedsDaemon = c.options.NeedsDaemon
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		var answer welcome
		conn, decoder, err := dial(ctx, c.options.StateDir, greeting, &answer)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.conn == nil {
				c.History = answer.History
			}
			c.conn, c.decoder = conn, decoder
			for _, message := range c.unstored {
				c.write(request{Message: &message})
			}
			return nil
		}
		if _, refused := errors.AsType[refusal](err); refused {
			return err
		} else if time.Since(began) > patience {
			return fmt.Errorf("another calciforge holds the state directory, and does not answer: %w", err)
		}
		if err := c.options.Vacant(); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func dial(ctx context.Context, stateDir string, greeting hello, answer *welcome) (net.Conn, *json.Decoder, error) {
	conn, err := withSocketPath(stateDir, func(path string) (net.Conn, error) { return net.Dial("unix", path) })
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	cookie, err := os.ReadFile(filepath.Join(stateDir, cookieName))
	greeting.Version, greeting.Cookie = protocolVersion, string(cookie)
	decoder := json.NewDecoder(conn)
	if err = errors.Join(err, json.NewEncoder(conn).Encode(greeting), decoder.Decode(answer)); err == nil && answer.Refusal != "" {
		err = refusal(answer.Refusal)
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, decoder, nil
}

// AskToYield tells a terminal that owns the state that a daemon wants it.
func AskToYield(ctx context.Context, stateDir string) {
	if conn, _, err := dial(ctx, stateDir, hello{Yield: true}, &welcome{}); err == nil {
		conn.Close()
	}
}

// write leaves a broken connection for Next to notice.
func (c *Client) write(next request) { _ = json.NewEncoder(c.conn).Encode(next) }

// Send gives the message an id, which replies carry as their source.
func (c *Client) Send(message Message) (id string) {
	message.ID = fmt.Sprintf("%x-%s", time.Now().UnixMilli(), rand.Text()[:10])
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unstored = append(c.unstored, message)
	c.write(request{Message: &message})
	return message.ID
}

// Shown confirms a reply. One that is not confirmed comes again. Call it before the next Next.
func (c *Client) Shown(reply *Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.write(request{Shown: reply.Number})
}

// Next waits for an event. One goroutine may call it.
func (c *Client) Next(ctx context.Context) (Event, error) {
	defer context.AfterFunc(ctx, c.Close)()
	for {
		var event Event
		if c.decoder.Decode(&event) == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.unstored = slices.DeleteFunc(c.unstored, func(message Message) bool { return message.ID == event.Stored })
			return event, nil
		}
		c.Close()
		if ctx.Err() != nil {
			return Event{}, context.Cause(ctx)
		}
		if err := c.connect(ctx); err != nil {
			return Event{}, err
		}
	}
}

// Close ends the connection.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		c.conn.Close()
	}
}
