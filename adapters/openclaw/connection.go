package openclaw

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/calciforge/calciforge/adapters"
)

const (
	// maxFrameSize holds the largest file in base64.
	maxFrameSize = 40 << 20
	writeTimeout = time.Minute
)

var (
	errDisconnected = errors.New("the connection to OpenClaw was lost")
	errFrameTooBig  = fail(adapters.Refused, nil, "The message and its files are more than OpenClaw takes at once. Send fewer or smaller files.")
)

// frame is any message of the gateway protocol.
type frame struct {
	Type    string          `json:"type"`
	ID      string          `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Event   string          `json:"event,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
	Error   *gatewayError   `json:"error,omitempty"`
}

type gatewayError struct {
	Code      string `json:"code"`
	Message   string `json:"message"`
	Retryable bool   `json:"retryable"`
	Details   struct {
		Code      string `json:"code"`
		RequestID string `json:"requestId"`
	} `json:"details"`
}

func (e *gatewayError) Error() string { return e.Code + ": " + e.Message }

type object = map[string]any

// connection is one WebSocket that has been through the handshake.
type connection struct {
	socket *websocket.Conn
	policy policy
	closed chan struct{} // once nothing more will be read

	writing sync.Mutex

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan frame
}

func newConnection(socket *websocket.Conn, policy policy, onEvent func(name string, payload []byte)) *connection {
	c := &connection{socket: socket, policy: policy, closed: make(chan struct{}), waiting: map[string]chan frame{}}
	go c.read(onEvent)
	return c
}

func (c *connection) read(onEvent func(name string, payload []byte)) {
	defer close(c.closed)
	defer c.socket.Close()
	for {
		// The gateway ticks while it lives, so silence means that the network has dropped us.
		if c.socket.SetReadDeadline(time.Now().Add(3*c.policy.tick())) != nil {
			return
		}
		var received frame
		if c.socket.ReadJSON(&received) != nil {
			return
		}
		if received.Type == "event" {
			onEvent(received.Event, received.Payload)
		} else if caller := c.takeCaller(received.ID); caller != nil {
			caller <- received
		}
	}
}

func (c *connection) takeCaller(id string) chan frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.waiting, id)
	return c.waiting[id]
}

// call returns a *gatewayError if the gateway refuses. result may be nil.
func (c *connection) call(ctx context.Context, method string, params object, result any) error {
	response := make(chan frame, 1)
	c.mu.Lock()
	c.lastID++
	id := strconv.Itoa(c.lastID)
	c.waiting[id] = response
	c.mu.Unlock()
	defer c.takeCaller(id)

	request, err := json.Marshal(frame{Type: "req", ID: id, Method: method, Params: params})
	if err != nil {
		return err
	}
	if limit := c.policy.MaxPayload; limit > 0 && len(request) > limit {
		return errFrameTooBig // sending it would cost every other turn the connection
	}
	go c.write(request)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.closed:
		return errDisconnected
	case received := <-response:
		if received.Error != nil {
			return fmt.Errorf("%s: %w", method, received.Error)
		} else if result == nil {
			return nil
		}
		return json.Unmarshal(received.Payload, result)
	}
}

func (c *connection) write(request []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.socket.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil || c.socket.WriteMessage(websocket.TextMessage, request) != nil {
		_ = c.socket.Close()
	}
}

func (c *connection) isOpen() bool {
	select {
	case <-c.closed:
		return false
	default:
		return true
	}
}

func (c *connection) close() {
	_ = c.socket.Close()
	<-c.closed
}
