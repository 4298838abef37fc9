package command

import (
	"context"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker.
func (a *agent) Check(ctx context.Context, report *checkup.Report) {
	a.program.CheckPresence(ctx, report, false)
}
