package container

import (
	"context"
	"fmt"
	"strings"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker.
func (a *Agent) Check(ctx context.Context, report *checkup.Report) {
	if a.settings.Shared {
		report.Warn("is shared, so its users can read each other's files and conversations", "give each person a container")
	}
	if !report.Network {
		return
	}
	status, err := a.Container.Status(ctx)
	if err != nil {
		split := strings.LastIndex(err.Error(), ": ")
		report.Error(err.Error()[:max(split, 0)], strings.TrimPrefix(err.Error()[max(split, 0):], ": "))
		return
	}
	if status.Gateway == "failing" {
		report.Error("OpenClaw keeps failing to start in "+a.Container.Name, "see `calciforge openclaw logs`")
	} else {
		report.OK(fmt.Sprintf("the engine at %s answers, and %s is %s", status.Engine, a.Container.Name, status.State))
	}
	if status.Rejected {
		report.Warn("runs an old image, since the last upgrade failed", "run `calciforge openclaw upgrade` to see why")
	}
}
