package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/shell"
	"github.com/calciforge/calciforge/router"
	"github.com/calciforge/calciforge/sessions"
)

// installation has the checks that belong to no one kind.
type installation struct{ *app.App }

func (in installation) subjects() []subject {
	subjects := []subject{{"files", in.checkFiles}, {"state", in.checkState}}
	for i, agent := range in.Config.Agents {
		subjects = append(subjects, subject{"agent " + agent.ID, func(ctx context.Context, report *checkup.Report) {
			in.checkAgent(ctx, report, agent, in.Config.Agents[:i])
		}})
	}
	for _, channel := range in.Channels {
		subjects = append(subjects, subject{"channel " + channel.Config.ID, func(ctx context.Context, report *checkup.Report) {
			in.checkChannel(ctx, report, channel)
		}})
	}
	return append(subjects, subject{"gateway", in.Gateway.Check}, subject{"egress", in.Egress.Check})
}

func (in installation) checkFiles(_ context.Context, report *checkup.Report) {
	const anyAccess, writeAccess = 0o077, 0o022
	inline := in.Config.InlineCredentials()
	for _, credential := range inline {
		report.Warn(credential.String(), fmt.Sprintf("move it to a file of mode 600, and name that in %s_file", credential.Key))
	}
	forbid := func(path string, bits fs.FileMode) {
		info, err := os.Stat(path)
		if err != nil || info.Mode()&bits == 0 {
			return
		}
		verb, change := "read", "go-rwx"
		if bits == writeAccess {
			verb, change = "change", "go-w"
		}
		report.Warn(fmt.Sprintf("%s has mode %o, which lets other users %s it", path, info.Mode().Perm(), verb),
			"chmod "+change+" "+shell.Quote(path))
	}
	if len(inline) > 0 {
		forbid(in.Setup.Config, anyAccess)
	} else {
		forbid(in.Setup.Config, writeAccess)
	}
	forbid(in.Setup.Dirs.Home, writeAccess)
	for _, path := range append(in.Config.CredentialFiles(), in.Setup.Dirs.State(), in.Setup.Dirs.Workspaces()) {
		forbid(path, anyAccess)
	}
	if len(report.Findings) == 0 {
		report.OK("credentials, state and workspaces are private")
	}
}

func (in installation) checkState(ctx context.Context, report *checkup.Report) {
	path := filepath.Join(in.Setup.Dirs.State(), sessions.FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		report.OK("nothing is stored yet")
		return
	}
	saved, err := sessions.Inspect(ctx, path)
	if err != nil {
		report.Error(fmt.Sprintf("%s cannot be read: %v", path, err), "run as the user who owns it; if it is damaged, use calciforge restore")
		return
	}
	report.OK(path + " is sound")
	for _, choice := range saved {
		_, exists := in.Agents[choice.Agent]
		switch {
		case !slices.ContainsFunc(in.Config.Identities, func(i config.Identity) bool { return i.ID == choice.Identity }):
		case !exists && choice.Model == "":
			report.Warn(fmt.Sprintf("%s had chosen the agent %q, which is gone, and now gets their default", choice.Identity, choice.Agent),
				"put the agent back, or have them choose another with !agents")
		case exists && choice.Model != "" && len(in.Gateway.Choices()) > 0 && !in.Gateway.Serves(choice.Model):
			report.Warn(fmt.Sprintf("%s has chosen the model %q for %s, and no provider serves it", choice.Identity, choice.Model, choice.Agent),
				"put the model back, or have them choose another with !model")
		}
	}
}

func (in installation) checkAgent(ctx context.Context, report *checkup.Report, agent config.Agent, earlier []config.Agent) {
	if info, err := os.Stat(string(agent.Dir)); agent.Dir != "" && !agent.Has("host") && (err != nil || !info.IsDir()) {
		report.Error(fmt.Sprintf("its cwd, %s, is not a directory", agent.Dir), "make it, or remove cwd")
	}
	endpoint := strings.TrimRight(agent.Endpoint(), "/")
	// One server rightly holds many models, and OpenClaw many agents.
	if i := slices.IndexFunc(earlier, func(other config.Agent) bool {
		return endpoint != "" && strings.TrimRight(other.Endpoint(), "/") == endpoint && agent.Model != "" && other.Model == agent.Model
	}); i >= 0 {
		report.Warn("has the same endpoint and model as "+earlier[i].ID, "correct one of them, or make this one an alias")
	}
	if in.Gateway.ListensAt(endpoint) {
		if agent.ID != "gateway" {
			report.Warn("its endpoint is this program's own gateway, so it is a bare model and no agent",
				`if that is meant, give it id = "gateway"; otherwise correct endpoint`)
		}
		report.Network = false // the daemon need not be running
	}
	checkKind(ctx, report, in.Agents[agent.ID])
}

func (in installation) checkChannel(ctx context.Context, report *checkup.Report, channel router.Channel) {
	known := channel.Channel.Capabilities().TrustedSenders
	for _, identity := range in.Config.Identities {
		for _, account := range identity.Aliases {
			known = known || account.Channel == channel.Config.ID || account.Channel == channel.Config.Kind
		}
	}
	if !known {
		report.Warn("no identity has an account on it, so nobody is answered",
			fmt.Sprintf(`add { channel = %q, id = "..." } to an identity's aliases; the log shows each stranger's id`, channel.Config.ID))
	}
	checkKind(ctx, report, channel.Channel)
}

func checkKind(ctx context.Context, report *checkup.Report, kind any) {
	if checker, ok := kind.(checkup.Checker); ok {
		checker.Check(ctx, report)
	}
}
