package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/calciforge/calciforge/openclaw/engine"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

// Status is how a container is.
type Status struct {
	Engine   string
	State    string // "absent", "running", or how it exited
	Image    string
	Addr     string // the supervisor's, while it runs
	Gateway  string // as in the supervisor's health; "" without an answer
	Rejected bool   // the last upgrade went back
}

// Status starts nothing and writes nothing.
func (c *Container) Status(ctx context.Context) (Status, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return Status{}, err
	}
	found, err := s.inspect(ctx)
	status := Status{Engine: s.engine.Host, State: "running", Image: found.Image, Addr: address(found), Rejected: s.record.Rejected != ""}
	switch {
	case errors.Is(err, ErrAbsent):
		status.State, err = "absent", nil
	case !found.State.Running:
		status.State = fmt.Sprintf("exited with status %d", found.State.ExitCode)
	default:
		health, _ := ask(ctx, status.Addr, supervisor.HealthPath, "") // no answer shows as ""
		status.Gateway = health.Gateway
	}
	return status, err
}

// Logs copies the container's last lines to out, and with follow, those that come after.
func (c *Container) Logs(ctx context.Context, lines int, follow bool, out io.Writer) error {
	s, err := c.connect(ctx)
	if err == nil {
		_, err = s.inspect(ctx)
	}
	if err != nil {
		return err
	}
	return s.engine.Logs(ctx, c.Name, lines, follow, out)
}

// Exec runs a command in the container, and returns its exit status.
func (c *Container) Exec(ctx context.Context, exec engine.Exec) (int, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return 0, err
	}
	found, err := s.inspect(ctx)
	if err != nil {
		return 0, err
	}
	if !found.State.Running {
		return 0, ErrAbsent
	}
	return s.engine.Exec(ctx, c.Name, exec)
}
