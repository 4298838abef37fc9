// Package fakehub is a strict stand-in for Companion Hub, written from its interface alone. A
// request that the interface does not allow fails the test.
package fakehub

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// Key is the only MCP key that the Hub takes.
const Key = "dummy-hub-mcp-key"

// Handout is an answer to a request for bootstrap.env.
type Handout struct {
	Status      int // 0 drops the connection, as if the Hub were down
	Body        string
	ManagedKeys string
}

// Hub serves the handout of the app "openclaw", the MCP tool "ping", and app events. It is down
// until it has a handout.
type Hub struct {
	URL string
	// Events takes the raw text to send on the open event stream. "" ends that stream.
	Events chan string
	// Asked counts requests for the handout, and Pings calls of the tool.
	Asked, Pings atomic.Int64

	t        testing.TB
	mu       sync.Mutex
	handouts []Handout
}

type object = map[string]any

// Start serves until the test ends.
func Start(t testing.TB) *Hub {
	h := &Hub{t: t, Events: make(chan string), handouts: []Handout{{}}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/inference/apps/openclaw/bootstrap.env", h.handout)
	mux.HandleFunc("/api/mcp", h.keyed(h.mcp))
	mux.HandleFunc("GET /sse/app", h.keyed(h.events))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { h.refuse(w, r, http.StatusNotFound, "no such route") })
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		_ = server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
	})
	h.URL = server.URL
	return h
}

// Hand sets the next answers. The last one is repeated.
func (h *Hub) Hand(handouts ...Handout) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handouts = handouts
}

func (h *Hub) refuse(w http.ResponseWriter, r *http.Request, status int, why string) {
	h.t.Errorf("the Hub refuses %s %s: %s", r.Method, r.URL, why)
	http.Error(w, why, status)
}

func (h *Hub) keyed(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+Key {
			h.refuse(w, r, http.StatusUnauthorized, "the key is wrong")
			return
		}
		next(w, r)
	}
}

func (h *Hub) handout(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		h.refuse(w, r, http.StatusBadRequest, "the handout is asked for without credentials")
		return
	}
	h.mu.Lock()
	handout := h.handouts[0]
	if len(h.handouts) > 1 {
		h.handouts = h.handouts[1:]
	}
	h.mu.Unlock()
	h.Asked.Add(1)
	if handout.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	if handout.ManagedKeys != "" {
		w.Header().Set("X-Hub-Managed-Keys", handout.ManagedKeys)
	}
	w.WriteHeader(handout.Status)
	_, _ = io.WriteString(w, handout.Body)
}

// mcp is a Streamable HTTP server with no sessions and no stream of its own.
func (h *Hub) mcp(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	var request struct {
		JSONRPC, Method string
		ID              json.RawMessage
		Params          struct{ Name, ProtocolVersion string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.JSONRPC != "2.0" {
		h.refuse(w, r, http.StatusBadRequest, "the body is not JSON-RPC")
		return
	}
	answer := object{"jsonrpc": "2.0", "id": request.ID}
	switch {
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case request.Method == "initialize":
		answer["result"] = object{
			"protocolVersion": request.Params.ProtocolVersion, "capabilities": object{"tools": object{}},
			"serverInfo": object{"name": "hub", "version": "1"},
		}
	case request.Method == "tools/list":
		answer["result"] = object{"tools": []object{{"name": "ping", "description": "Ping the Hub", "inputSchema": object{"type": "object"}}}}
	case request.Method == "tools/call" && request.Params.Name == "ping":
		answer["result"] = object{"content": []object{{"type": "text", "text": fmt.Sprint("pong ", h.Pings.Add(1))}}}
	default:
		answer["error"] = object{"code": -32601, "message": "Method not found"}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (h *Hub) events(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case text := <-h.Events:
			if text == "" {
				return
			}
			_, _ = io.WriteString(w, text)
		case <-r.Context().Done():
			return
		}
	}
}
