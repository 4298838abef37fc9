package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/calciforge/calciforge/internal/pause"
)

const (
	pingInterval = 30 * time.Second
	maxFrame     = 16 << 20
	// unread is how many frames may wait while the channel is busy, with pings still answered.
	unread = 256
)

// Socket is a WebSocket of JSON frames that notices when the other end is gone.
type Socket struct {
	conn    *websocket.Conn
	frames  chan []byte
	err     error // why frames was closed
	heard   atomic.Int64
	silent  atomic.Bool
	writing sync.Mutex
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Dial opens a socket that lasts until ctx ends or Close is called.
func Dial(ctx context.Context, url string) (*Socket, error) {
	ctx, stop := context.WithCancel(ctx)
	dialer := *websocket.DefaultDialer
	dialer.NetDialContext = func(dialing context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(dialing, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() }) // the handshake too must end with ctx
		}
		return conn, err
	}
	conn, response, err := dialer.DialContext(ctx, url, nil)
	if response != nil {
		_ = response.Body.Close()
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("opening the WebSocket: %w", withoutURL(err))
	}
	s := &Socket{conn: conn, frames: make(chan []byte, unread), ctx: ctx, stop: stop}
	s.workers.Go(s.read)
	return s, nil
}

func (s *Socket) read() {
	defer close(s.frames)
	s.conn.SetReadLimit(maxFrame)
	_ = s.conn.SetReadDeadline(time.Now().Add(callTimeout)) // for the greeting
	s.conn.SetPongHandler(func(string) error { s.heard.Add(1); return nil })
	for {
		var frame []byte
		if _, frame, s.err = s.conn.ReadMessage(); s.err != nil {
			if s.silent.Load() {
				s.err = errors.New("the service stopped answering")
			}
			return
		}
		s.heard.Add(1)
		_ = s.conn.SetReadDeadline(time.Time{})
		select {
		case s.frames <- frame:
		case <-s.ctx.Done():
		}
	}
}

// Ping is a Pulse of the protocol's own pings, for a service that has no heartbeat.
func (s *Socket) Ping() {
	s.Pulse(pingInterval, pingInterval, func() error {
		return s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(callTimeout))
	})
}

// Pulse calls send after first, and then at each interval. It drops the connection if nothing
// at all has come back between one call and the next.
func (s *Socket) Pulse(first, interval time.Duration, send func() error) {
	s.workers.Go(func() {
		before := int64(-1)
		for wait := first; pause.For(s.ctx, wait); wait = interval {
			heard := s.heard.Load()
			if heard == before || send() != nil {
				s.silent.Store(true)
				s.stop()
			}
			before = heard
		}
	})
}

// Next decodes the next frame.
func (s *Socket) Next(frame any) error {
	data, open := <-s.frames
	if !open {
		return fmt.Errorf("the connection was lost: %w", s.err)
	}
	return json.Unmarshal(data, frame)
}

// Send writes a frame.
func (s *Socket) Send(frame any) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(callTimeout))
	return s.conn.WriteJSON(frame)
}

// Close cuts the connection with no closing frame, which would end a session that can be resumed.
func (s *Socket) Close() {
	s.stop()
	s.workers.Wait()
}
