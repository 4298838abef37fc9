package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	pingInterval = 20 * time.Second
	maxSilence   = 90 * time.Second
	maxFrame     = 16 << 20
	// unread is how many frames may wait while the channel is busy, with pings still answered.
	unread = 256
)

// Socket is a WebSocket of JSON frames that notices when the other end is gone.
type Socket struct {
	conn    *websocket.Conn
	frames  chan []byte
	err     error // why frames was closed
	writing sync.Mutex
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Dial opens a socket that lasts until ctx ends or Close is called.
func Dial(ctx context.Context, url string) (*Socket, error) {
	conn, response, err := websocket.DefaultDialer.DialContext(ctx, url, nil)
	if response != nil {
		_ = response.Body.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("opening the WebSocket: %w", withoutURL(err))
	}
	s := &Socket{conn: conn, frames: make(chan []byte, unread)}
	s.ctx, s.stop = context.WithCancel(ctx)
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	s.workers.Go(s.read)
	s.Every(pingInterval, pingInterval, func() { _ = conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(callTimeout)) })
	return s, nil
}

func (s *Socket) read() {
	defer close(s.frames)
	alive := func(string) error { return s.conn.SetReadDeadline(time.Now().Add(maxSilence)) }
	s.conn.SetReadLimit(maxFrame)
	s.conn.SetPongHandler(alive)
	for s.err = alive(""); s.err == nil; s.err = alive("") {
		var frame []byte
		if _, frame, s.err = s.conn.ReadMessage(); s.err != nil {
			return
		}
		select {
		case s.frames <- frame:
		case <-s.ctx.Done():
		}
	}
}

// Every calls job after first, and then at each interval, while the socket is open.
func (s *Socket) Every(first, interval time.Duration, job func()) {
	s.workers.Go(func() {
		for wait := first; Sleep(s.ctx, wait); wait = interval {
			job()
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

// Drop cuts the connection with no closing frame, which would end a session that can be resumed.
func (s *Socket) Drop() { s.stop() }

// Close drops the connection, and waits for its jobs.
func (s *Socket) Close() {
	s.Drop()
	s.workers.Wait()
}
