package acpx

import (
	"context"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker.
func (a *agent) Check(ctx context.Context, report *checkup.Report) {
	if a.program.CheckPresence(ctx, report, true) {
		a.program.CheckLogin(ctx, report, a.program.Vendor.Command)
	}
}
