package callback

import (
	"context"
	"sync"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/listen"
)

type listenerKey struct {
	answers adapters.Answers // one for each router, whatever the config
	addr    string
}

type listener struct {
	handler *Handler
	stop    func()
	// After a reload, an agent's last adapter may still be finishing when its next begins.
	holds map[string]int
}

// Ports belong to the process, so the agents that share one meet here.
var (
	listenersMu sync.Mutex
	listeners   = map[listenerKey]listener{}
)

// Listen takes the agent's replies on addr until release is called. Agents may share an
// address: it opens with the first and closes with the last.
func Listen(host *adapters.Host, addr, agent, token string) (release func(), err error) {
	listenersMu.Lock()
	defer listenersMu.Unlock()
	key := listenerKey{host.Answers, addr}
	shared, isOpen := listeners[key]
	if !isOpen {
		shared.handler, shared.holds = NewHandler(host), map[string]int{}
	}
	shared.handler.Admit(agent, token)
	if !isOpen {
		if shared.stop, err = serve(shared.handler, addr); err != nil {
			return nil, err
		}
		listeners[key] = shared
	}
	shared.holds[agent]++
	return sync.OnceFunc(func() {
		listenersMu.Lock()
		defer listenersMu.Unlock()
		if shared.holds[agent]--; shared.holds[agent] == 0 && shared.handler.dismiss(agent) == 0 {
			delete(listeners, key)
			shared.stop()
		}
	}), nil
}

func serve(handler *Handler, addr string) (stop func(), err error) {
	socket, err := listen.Open(addr, true, "reply_auth_token")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := listen.Serve(ctx, socket, handler, handler.host.Log); err != nil {
			handler.host.Log.Error("the reply listener has stopped", "error", err)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}
