package local

import (
	"context"
	"os/exec"

	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
)

// Check implements checkup.Checker.
func (m *Manager) Check(_ context.Context, report *checkup.Report) {
	if len(m.models) == 0 {
		return
	}
	if path, err := exec.LookPath(config.ExpandHome(m.server.Command)); err != nil {
		report.Error(m.server.Command+" is not installed, so no local model can load", "install mlx-lm, or set command under [local_models.mlx_lm]")
	} else {
		report.OK("found " + path)
	}
}
