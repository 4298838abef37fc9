package fakechat

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"
)

// socketService is a service that pushes events down the bot's latest WebSocket.
type socketService struct {
	service
	socket *websocket.Conn
}

func (s *socketService) socketURL(path string) string {
	return "ws" + strings.TrimPrefix(s.server.URL, "http") + path
}

// serveSocket calls opened, and then heard for each frame, under the lock.
func (s *socketService) serveSocket(w http.ResponseWriter, r *http.Request, opened func(), heard func(frame json.RawMessage)) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	s.locked(func() {
		s.socket = conn
		s.listeners++
		opened()
	})
	for {
		var frame json.RawMessage
		if conn.ReadJSON(&frame) != nil {
			break
		}
		s.locked(func() { heard(frame) })
	}
	s.locked(func() {
		if s.listeners--; s.socket == conn {
			s.socket = nil
		}
	})
}

func (s *socketService) push(frame Object) {
	if s.socket != nil {
		_ = s.socket.WriteJSON(frame)
	}
}

// Push sends a frame as it is.
func (s *socketService) Push(frame Object) { s.locked(func() { s.push(frame) }) }

// AwaitSocket waits until the bot has a socket.
func (s *socketService) AwaitSocket() {
	s.await("the bot connects", func() bool { return s.socket != nil })
}

func (s *socketService) hangUp(code int) {
	if s.socket != nil {
		_ = s.socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""))
		s.socket = nil
	}
}

// HangUp closes the socket with a code.
func (s *socketService) HangUp(code int) { s.locked(func() { s.hangUp(code) }) }
