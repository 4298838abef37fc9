package container

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/openclaw/lifecycle"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

const (
	// watchInterval is how soon a gateway that died inside a living container is noticed.
	watchInterval = 10 * time.Second
	firstBackoff  = time.Second
	maxBackoff    = 5 * time.Minute
	// steadyAfter is how long the container must stay up for its backoff to be forgotten.
	steadyAfter = time.Minute
)

// link is how a container that has been ready is reached.
type link struct{ addr, token string }

// attempt is one try at bringing the container up, for which turns may wait.
type attempt struct {
	phase   lifecycle.Phase
	ended   bool
	err     error
	changed chan struct{} // closed, and replaced, when any of the above changes
}

// keeper keeps the container up. One goroutine does all its work, and turns wait for that.
type keeper struct {
	container *lifecycle.Container
	idleLimit time.Duration
	routes    func(token string) http.Handler
	wanted    chan struct{} // a turn is waiting for an attempt
	stop      context.CancelFunc
	working   sync.WaitGroup

	far       *tunnel.Far // these two are the goroutine's own
	converged bool

	mu       sync.Mutex
	current  link
	attempt  *attempt // the one that is under way or asked for
	holders  int
	lastUsed time.Time
}

func newKeeper(container *lifecycle.Container, idleLimit time.Duration, routes func(token string) http.Handler) *keeper {
	return &keeper{container: container, idleLimit: idleLimit, routes: routes, wanted: make(chan struct{}, 1), stop: func() {}}
}

func (k *keeper) start(unasked bool) {
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	k.working.Go(func() { k.keep(ctx, unasked) })
}

func (k *keeper) close() {
	k.stop()
	k.working.Wait()
}

func (k *keeper) link() link {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current
}

func (k *keeper) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	addr := k.link().addr
	if addr == "" {
		return nil, lifecycle.ErrAbsent
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// hold keeps the container from counting as idle until release.
func (k *keeper) hold() (release func()) {
	add := func(n int) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.holders, k.lastUsed = k.holders+n, time.Now()
	}
	add(1)
	return func() { add(-1) }
}

// await returns once OpenClaw is ready, or an attempt at that has failed.
func (k *keeper) await(ctx context.Context, tell func(lifecycle.Phase)) error {
	if link := k.link(); link.addr != "" && lifecycle.Ready(ctx, link.addr, link.token) {
		return nil
	}
	for joined := k.join(true); ; {
		k.mu.Lock()
		now := *joined
		k.mu.Unlock()
		switch {
		case errors.Is(now.err, lifecycle.ErrAbsent): // that attempt was not allowed to create it
			joined = k.join(true)
			continue
		case now.ended:
			return now.err
		case now.phase != "":
			tell(now.phase)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-now.changed:
		}
	}
}

// join returns the attempt that is under way, or else the next.
func (k *keeper) join(ask bool) *attempt {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.attempt == nil {
		if k.attempt = (&attempt{changed: make(chan struct{})}); ask {
			k.wanted <- struct{}{}
		}
	}
	return k.attempt
}

func (k *keeper) announce(change func(*attempt)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	a := k.attempt
	change(a)
	close(a.changed)
	if a.changed = make(chan struct{}); a.ended {
		k.attempt = nil
		select { // this attempt has served whoever asked meanwhile
		case <-k.wanted:
		default:
		}
	}
}

func (k *keeper) keep(ctx context.Context, unasked bool) {
	defer k.hangUp()
	var retry <-chan time.Time // nil while only a turn starts the container
	if unasked {
		retry = time.After(0)
	}
	for backoff := firstBackoff; ; {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-k.wanted:
			asked = true
		case <-retry:
		}
		err := k.bringUp(ctx, k.mode(asked))
		for upSince := time.Now(); err == nil; {
			if asked, err = k.watch(ctx); time.Since(upSince) > steadyAfter {
				backoff = firstBackoff
			}
			if asked {
				err = k.bringUp(ctx, k.mode(true))
			}
		}
		if retry = nil; !errors.Is(err, lifecycle.ErrAbsent) && ctx.Err() == nil {
			k.container.Log.Error("the container is not ready", "error", err, "next_try_in", backoff)
			retry, backoff = time.After(backoff), min(2*backoff, maxBackoff)
		}
	}
}

// mode applies the config once. After that, what a command has done to the container stands.
func (k *keeper) mode(asked bool) lifecycle.Mode {
	switch {
	case k.converged && asked:
		return lifecycle.Revive
	case k.converged:
		return lifecycle.Heal
	case asked || k.idleLimit == 0:
		return lifecycle.Converge
	}
	return lifecycle.Adopt
}

func (k *keeper) bringUp(ctx context.Context, mode lifecycle.Mode) (err error) {
	k.join(false)
	defer func() { k.announce(func(a *attempt) { a.ended, a.err = true, err }) }()
	var last lifecycle.Phase
	addr, err := k.container.Up(ctx, mode, lifecycle.Progress{Output: buildLog{k.container.Log}, Phase: func(phase lifecycle.Phase) {
		if phase != last {
			last = phase
			k.container.Log.Info("OpenClaw is " + string(phase))
			k.announce(func(a *attempt) { a.phase = phase })
		}
	}})
	if err != nil {
		return err
	}
	k.converged = true
	return k.connect(ctx, addr)
}

// connect keeps a tunnel that is still open, since a model's answer may be on its way through.
func (k *keeper) connect(ctx context.Context, addr string) error {
	if k.far != nil && k.link().addr == addr && !isClosed(k.far.Closed()) {
		return nil
	}
	k.hangUp()
	token, err := k.container.Token()
	if err != nil {
		return err
	}
	routes := k.routes(token)
	k.far, err = tunnel.Dial(ctx, addr, token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer k.hold()()
		routes.ServeHTTP(w, r)
	}), k.container.Log)
	if err != nil {
		return err
	}
	k.container.Log.Info("OpenClaw is ready", "url", "http://"+addr)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.current, k.lastUsed = link{addr, token}, time.Now()
	return nil
}

func (k *keeper) hangUp() {
	if k.far != nil {
		k.far.Close()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.far, k.current.addr = nil, ""
}

// watch returns when a turn asks for an attempt, or with the reason why the container is not ready.
func (k *keeper) watch(ctx context.Context) (asked bool, err error) {
	ticker := time.NewTicker(min(watchInterval, cmp.Or(k.idleLimit, watchInterval)))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-k.wanted:
			return true, nil
		case <-k.far.Closed():
			k.hangUp()
			return false, errors.New("it has stopped")
		case <-ticker.C:
		}
		if k.retireIfIdle() {
			k.container.Log.Info("stopping the idle container")
			k.hangUp()
			return false, cmp.Or(k.container.Stop(ctx), lifecycle.ErrAbsent)
		}
		if link := k.link(); !lifecycle.Ready(ctx, link.addr, link.token) {
			return false, errors.New("OpenClaw does not answer")
		}
	}
}

// retireIfIdle decides and closes the door in one step, so that no turn slips in before the stop.
func (k *keeper) retireIfIdle() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	idle := k.idleLimit > 0 && k.holders == 0 && time.Since(k.lastUsed) >= k.idleLimit
	if idle {
		k.current.addr = ""
	}
	return idle
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// buildLog logs a build's steps, and the rest of its output for debugging.
type buildLog struct{ log *slog.Logger }

func (b buildLog) Write(output []byte) (int, error) {
	line, level := strings.TrimSpace(string(output)), slog.LevelDebug
	if strings.Contains(strings.ToUpper(line[:min(len(line), 12)]), "STEP ") {
		line, level = line[:min(len(line), 60)], slog.LevelInfo
	}
	b.log.Log(context.Background(), level, "building", "output", line)
	return len(output), nil
}
