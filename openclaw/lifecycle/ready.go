package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

const (
	readyTimeout = 10 * time.Minute
	// setupTimeout leaves a Hub the time to hand out a model.
	setupTimeout = 90 * time.Second
	probeTimeout = 15 * time.Second
	probePause   = 250 * time.Millisecond
)

// probes use no proxy, and follow no redirect.
var probes = &http.Transport{IdleConnTimeout: 30 * time.Second}

// answer is OpenClaw's /readyz, or the supervisor's reason for not reaching it.
type answer struct {
	supervisor.Waiting
	Ready  bool
	Plugin string // from the bridge
	status int
}

func ask(ctx context.Context, addr, path, token string) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return a, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := probes.RoundTrip(request)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = json.Unmarshal(body, &a) // anything else is not ready
	a.status = response.StatusCode
	return a, err
}

// Ready reports whether OpenClaw can take a turn. Asking starts a gateway that has stopped.
func Ready(ctx context.Context, addr, token string) bool {
	a, _ := ask(ctx, addr, "/readyz", token) // no answer is not ready
	return a.Ready
}

// start starts the container if need be, and waits until it is ready or surely will not be.
func (s *session) start(ctx context.Context) (string, error) {
	token, err := s.Token()
	if err != nil {
		return "", err
	}
	found, err := s.inspect(ctx)
	if err == nil && !found.State.Running {
		s.progress.Phase(Starting)
		if err = s.engine.Start(ctx, s.Name); err == nil {
			found, err = s.inspect(ctx)
		}
	}
	for wait := (readyWait{began: time.Now()}); err == nil; {
		if !found.State.Running {
			return "", s.exited(ctx, found)
		}
		a, unreachable := ask(ctx, address(found), "/readyz", token)
		if a.Ready {
			return address(found), nil
		}
		if err := wait.giveUp(a); err != nil {
			if found, _ = s.inspect(ctx); found.State.OOMKilled { // without it, the cause below will do
				return "", errors.Join(ErrNoMemory, err)
			}
			return "", err
		}
		s.progress.Phase(Starting)
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(probePause):
		}
		if unreachable != nil {
			found, err = s.inspect(ctx)
		}
	}
	return "", fmt.Errorf("starting the container: %w", err)
}

// checkBridge catches a new OpenClaw that runs, and has passed over the plugin that takes turns.
func (s *session) checkBridge(ctx context.Context, addr string) error {
	token, err := s.Token()
	if err != nil {
		return err
	}
	env, err := s.Env(token)
	if err != nil {
		return err
	}
	a, err := ask(ctx, addr, supervisor.BridgePath, env[reconcile.EnvBridgeToken])
	if err == nil && a.Plugin == "" {
		return fmt.Errorf("OpenClaw has not loaded the bridge plugin\n%s", s.lastWords(ctx, s.Name))
	}
	return err
}

// readyWait judges the answers that come while OpenClaw is not ready.
type readyWait struct {
	began time.Time
	limit int // of failed starts; those from before the wait do not use it up
}

func (w *readyWait) giveUp(a answer) error {
	if w.limit == 0 && a.Gateway != "" {
		w.limit = max(3, a.FailedStarts+1)
	}
	switch waited := time.Since(w.began); {
	case a.status == http.StatusUnauthorized:
		return errors.New("the container has another token: `calciforge openclaw up` makes it anew")
	case w.limit > 0 && a.FailedStarts >= w.limit:
		return fmt.Errorf("OpenClaw cannot start: %s", a.Problem)
	case a.status == http.StatusFound && waited > setupTimeout:
		return ErrNoModel
	case waited > readyTimeout:
		return fmt.Errorf("OpenClaw is not ready after %.0f minutes", readyTimeout.Minutes())
	}
	return nil
}

func (s *session) exited(ctx context.Context, found engine.Container) error {
	err := fmt.Errorf("the container exited with status %d\n%s", found.State.ExitCode, s.lastWords(ctx, s.Name))
	if found.State.OOMKilled {
		return errors.Join(ErrNoMemory, err)
	}
	return err
}

func (s *session) lastWords(ctx context.Context, name string) string {
	var output strings.Builder
	_ = s.engine.Logs(ctx, name, 10, false, &output) // they only add to an error
	return strings.TrimSpace(output.String())
}
