// Package supervisor stands before an OpenClaw gateway: it sets it up, starts it on demand, says
// how it is, and lets only those with the token through to it.
package supervisor

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

// Supervisor runs one gateway.
type Supervisor struct {
	Options
	proxy  http.Handler
	tunnel tunnel.Near
	egress map[string]string // variables for OpenClaw alone
	access atomic.Pointer[access]
	own    ownRoutes
	wake   chan struct{} // asks the keeper to start the gateway

	quarantined map[string]bool // the files that have been logged; the keeper's alone

	mu    sync.Mutex
	state state
}

// New starts nothing.
func New(options Options) *Supervisor {
	s := &Supervisor{Options: options, wake: make(chan struct{}, 1), quarantined: map[string]bool{}}
	s.proxy = s.newProxy()
	return s
}

// Run serves on listener until ctx ends, and then stops the gateway. What comes to near, if that
// is not nil, goes through the tunnel.
func (s *Supervisor) Run(ctx context.Context, listener, near net.Listener) (err error) {
	if s.egress, err = s.egressVariables(); err != nil {
		return err
	}
	if err := s.loadAccess(); err != nil {
		return fmt.Errorf("keeping the gateway's token: %w", err)
	}
	s.Log.Info("the supervisor is listening", "url", "http://"+listener.Addr().String(),
		"login", reconcile.EnvToken+" in "+s.EnvPath(), "behind_proxy", s.BehindProxy)
	s.state.configured = s.Configured()

	ctx, cancel := context.WithCancel(ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer cancel()
	if near != nil {
		working.Go(func() { _ = listen.Serve(ctx, near, &s.tunnel, s.Log) }) // it fails only when closed
	}
	working.Go(func() {
		if s.Boot != nil {
			s.Boot(ctx, s)
		}
		s.Restart()
		s.keep(ctx)
		s.tunnel.Close()
	})
	return listen.Serve(ctx, listener, s, s.Log)
}

// Restart makes the gateway run with the environment and config as they are now. It returns at
// once: a start that is under way finishes first. Before setup it starts the gateway only if
// there is now a model to use.
func (s *Supervisor) Restart() {
	configured := s.Configured()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.configured = s.state.configured || configured; s.state.configured {
		s.state.restart = true
		s.signal()
	}
}

func (s *Supervisor) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// demand starts the gateway if it has stopped, and returns how things stand.
func (s *Supervisor) demand() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.configured && !s.state.starting && !s.state.alive() {
		s.signal()
	}
	return s.state
}

func (s *Supervisor) snapshot() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *Supervisor) update(change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}
