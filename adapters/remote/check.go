package remote

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. A worker of its own runs the kind's checks on the host.
func (a *agent) Check(ctx context.Context, report *checkup.Report) {
	if _, err := exec.LookPath("ssh"); err != nil {
		report.Error("ssh is not installed, and is needed to reach "+a.cfg.Host, "install OpenSSH's client")
		return
	}
	if !report.Network {
		report.OK("ssh is installed, and " + a.cfg.Host + " was not tried")
		return
	}
	defer a.Close()
	checked, err := a.ask(ctx, request{Check: true})
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		report.Error(fmt.Sprintf("it cannot run on %s: %v", a.cfg.Host, failure.Cause), a.fix(failure))
		return
	} else if err != nil {
		report.Error(fmt.Sprintf("%s gave no answer: %v", a.cfg.Host, err), a.fix(unreachable(err)))
		return
	}
	report.OK("calciforge answers on " + a.cfg.Host)
	for _, finding := range checked.Findings {
		finding.Subject, finding.Message = report.Subject, "on "+a.cfg.Host+": "+finding.Message
		report.Findings = append(report.Findings, finding)
	}
}

func (a *agent) fix(failure *adapters.Failure) string {
	switch failure.Class {
	case adapters.Unavailable:
		return "make `ssh " + a.cfg.Host + "` work with no prompt, for the user who runs calciforge"
	case adapters.NotInstalled:
		return `install this version of calciforge there, or set host_command = "/full/path" on this agent`
	default:
		return "correct this agent's config"
	}
}
