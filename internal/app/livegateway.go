package app

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/calciforge/calciforge/gateway"
)

// liveGateway is the gateway as adapters see it. An agent outlives a reload that replaces the gateway.
type liveGateway struct {
	atomic.Pointer[gateway.Gateway]
}

func newLiveGateway(first *gateway.Gateway) *liveGateway {
	live := &liveGateway{}
	live.Store(first)
	return live
}

func (l *liveGateway) HandlerFor(caller, key string) http.Handler {
	var (
		mu      sync.Mutex
		serving *gateway.Gateway
		handler http.Handler
	)
	current := func() http.Handler {
		mu.Lock()
		defer mu.Unlock()
		if latest := l.Load(); latest != serving {
			serving, handler = latest, latest.HandlerFor(caller, key)
		}
		return handler
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current().ServeHTTP(w, r) })
}
