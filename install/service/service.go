// Package service keeps programs running under systemd or launchd.
package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/calciforge/calciforge/install/host"
)

// settleTime is how long a daemon must last to count as started.
const settleTime = time.Second

// manager holds the scripts that drive a service manager. Each takes the scope, the service's
// name and its file.
type manager struct {
	show, reload, enable, disable, restart, stop string
	parse                                        func(shown string) State
}

// State is what the manager knows of a service.
type State struct {
	Known, Enabled, Running bool
	Failed                  bool // it has ended, and will not be started again
	PID                     string
	File                    string
}

// Service is one service on a host, as it was when it was found.
type Service struct {
	State
	Name string
	Logs string // the command that shows them
	// Redefined has Restart read the service's files again.
	Redefined bool

	host    *host.Host
	manager *manager
	scope   string
}

func (s *Service) args() []string { return []string{s.scope, s.Name, s.File} }

// Now asks the manager again.
func (s *Service) Now(ctx context.Context) (State, error) {
	shown, err := s.host.Run(ctx, s.manager.show, s.args()...)
	return s.manager.parse(shown), err
}

func (s *Service) load(ctx context.Context) error {
	state, err := s.Now(ctx)
	if state.File == "" {
		state.File = s.File
	}
	s.State = state
	return err
}

func isMac(h *host.Host) bool { return strings.HasPrefix(h.Platform, "darwin/") }

// Calciforge finds the account's calciforge service, whether or not it is installed.
func Calciforge(ctx context.Context, h *host.Host) (*Service, error) {
	s, remedy := systemdService(h, h.UID != "0", "calciforge"), "systemd does not answer for this account"
	if isMac(h) {
		s, remedy = launchdService(h, false, "calciforge"), "launchd runs a user's services only once they have logged in at the desktop"
	}
	if err := s.load(ctx); err != nil {
		return nil, fmt.Errorf("%s. Without a service manager, run `calciforge serve` under your own supervisor: %w", remedy, err)
	}
	return s, nil
}

// OpenClaw finds the service of OpenClaw's gateway: the account's own, else the system's.
func OpenClaw(ctx context.Context, h *host.Host) (*Service, error) {
	candidates := []*Service{systemdService(h, true, "openclaw-gateway"), systemdService(h, false, "openclaw-gateway")}
	if isMac(h) {
		candidates = []*Service{launchdService(h, false, "ai.openclaw.gateway"), launchdService(h, true, "ai.openclaw.gateway")}
	}
	var found *Service
	errs := []error{errors.New("OpenClaw's gateway is not a service here, so it cannot be restarted: run `openclaw gateway install`")}
	for _, s := range candidates {
		if errs = append(errs, s.load(ctx)); s.Running {
			return s, nil
		} else if s.Known && found == nil {
			found = s
		}
	}
	if found == nil {
		return nil, errors.Join(errs...)
	}
	return found, nil
}

// guard has a rollback leave the service as it was found.
func (s *Service) guard(c *host.Change, redefined bool) {
	if redefined {
		if !s.Enabled {
			c.OnRollback("("+s.manager.disable+") || :", s.args()...) // it may never have been loaded
		}
		c.AfterRollback(s.manager.reload, s.args()...)
		if s.Enabled {
			c.AfterRollback(s.manager.enable, s.args()...)
		}
	}
	if s.Running {
		c.AfterRollback(s.manager.restart, s.args()...)
	} else {
		c.OnRollback("("+s.manager.stop+") || :", s.args()...)
	}
}

func (s *Service) run(ctx context.Context, c *host.Change, scripts ...string) error {
	return c.Run(ctx, "set -e\n"+strings.Join(scripts, "\n"), s.args()...)
}

// Restart plans to start the service afresh.
func (s *Service) Restart() host.Step {
	return host.Step{Name: "restart " + s.Name, Do: func(ctx context.Context, c *host.Change) error {
		if s.guard(c, s.Redefined); s.Redefined {
			return s.run(ctx, c, s.manager.reload, s.manager.restart)
		}
		return s.run(ctx, c, s.manager.restart)
	}}
}

// Start plans to have the manager read the service's file, and run it now and at each boot.
func (s *Service) Start() host.Step {
	return host.Step{Name: "start " + s.Name, Do: func(ctx context.Context, c *host.Change) error {
		s.guard(c, true)
		return s.run(ctx, c, s.manager.reload, s.manager.enable, s.manager.restart)
	}}
}

// Settle plans to check that the service does not end as soon as it has begun.
func (s *Service) Settle() host.Step {
	return host.Step{Name: "see that " + s.Name + " stays up", Do: func(ctx context.Context, _ *host.Change) error {
		first, err := s.Now(ctx)
		if err != nil {
			return err
		}
		time.Sleep(settleTime)
		second, err := s.Now(ctx)
		if err == nil && (!second.Running || first.Running && first.PID != second.PID) {
			return fmt.Errorf("it ended at once: see `%s`", s.Logs)
		}
		return err
	}}
}

// Remove plans to stop the service and remove its file.
func (s *Service) Remove(file host.File) []host.Step {
	if !file.Exists() {
		return nil
	}
	stop := host.Step{Name: "stop " + s.Name, Do: func(ctx context.Context, c *host.Change) error {
		s.guard(c, true)
		c.OnCommit(s.manager.reload, s.args()...)
		return s.run(ctx, c, s.manager.stop, s.manager.disable)
	}}
	return append([]host.Step{stop}, host.Remove(file)...)
}

// field returns what follows prefix on the first line that begins with it.
func field(text, prefix string) string {
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), prefix); found {
			return value
		}
	}
	return ""
}
