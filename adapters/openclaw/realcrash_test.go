//go:build real

package openclaw_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

// stallingModel stands before the model, and can leave requests unanswered.
type stallingModel struct {
	mu       sync.Mutex
	stalling bool
	stalled  []byte
}

func (m *stallingModel) interpose(t *testing.T) func(realopenclaw.Object) {
	return func(config realopenclaw.Object) {
		provider := config["models"].(object)["providers"].(object)["fake"].(object)
		target, err := url.Parse(provider["baseUrl"].(string))
		adaptertest.Must(t, err)
		model := httputil.NewSingleHostReverseProxy(target)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if m.stalls(body) {
				<-r.Context().Done()
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		provider["baseUrl"] = server.URL
	}
}

func (m *stallingModel) stalls(body []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stalling {
		m.stalled = append(m.stalled, body...)
	}
	return m.stalling
}

func (m *stallingModel) stall(on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stalling = on
}

// holds reports whether a run of the session is stalled.
func (m *stallingModel) holds(session string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Contains(m.stalled, []byte("session=agent:main:calciforge:main:owner:"+session))
}

func survivesCrash(model *stallingModel, bridge, socket claw) {
	// A restart of OpenClaw takes longer than the bench waits for a turn.
	ctx, cancel := context.WithTimeout(bridge.Context(), 10*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var resumed adapters.Result
	var bridgeErr, socketErr error
	model.stall(true)
	running.Go(func() { _, bridgeErr = bridge.Agent.Run(ctx, bridge.turn("hello"), &adaptertest.Recorder{}) })
	adaptertest.Eventually(bridge, "the first turn is under way", func() bool { return model.holds(bridge.session) })
	running.Go(func() {
		resumed, socketErr = socket.Agent.Run(ctx, socket.turn("SAY{resumed}"), &adaptertest.Recorder{})
	})
	adaptertest.Eventually(socket, "the second turn is under way", func() bool { return model.holds(socket.session) })
	bridge.gateway.Kill()
	model.stall(false)
	bridge.gateway.Revive()
	running.Wait()

	if failure, ok := errors.AsType[*adapters.Failure](bridgeErr); !ok || !strings.Contains(failure.Sentence, "restarted") {
		bridge.Errorf("the bridge gave %v", bridgeErr)
	}
	if socketErr != nil || resumed.Text != "resumed" {
		socket.Errorf("the WebSocket gave %q and %v", resumed.Text, socketErr)
	}
	for _, c := range []claw{bridge, socket} {
		if reply := c.say("SAY{back again}"); reply != "back again" {
			c.Errorf("got %q", reply)
		}
	}
}
