package acp

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It does not run a wrapper, which, like npx, may download things.
func (a *Agent) Check(ctx context.Context, report *checkup.Report) {
	name, vendor := filepath.Base(a.program.Command), a.program.Vendor.Command
	if name == vendor {
		vendor = a.program.Command
	}
	if a.program.CheckPresence(ctx, report, slices.Contains(a.profile.Programs, name)) {
		a.program.CheckLogin(ctx, report, vendor)
	}
}
