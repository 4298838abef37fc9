package egress

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/listen"
)

// Check implements checkup.Checker.
func (p *Policy) Check(_ context.Context, report *checkup.Report) {
	if !p.Enabled() {
		return
	}
	if _, err := p.transport(); err != nil {
		report.Error(err.Error(), "correct upstream_ca_file, or remove it")
	}
	if len(p.settings.Agents) == 0 {
		report.Warn("no agent may use the proxy", "name one under [egress.agents], or give a container egress = true")
	}
	if !listen.IsLoopback(p.settings.Bind) {
		report.Warn("agents' proxy passwords cross the network unencrypted", "bind to loopback, or to the address of a VPN")
	}
	names := slices.Concat(slices.Collect(maps.Values(p.settings.Agents))...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if len(p.destinations[name]) == 0 {
			continue // the config has warned of it
		}
		if value, err := p.secrets.Lookup(name); err != nil {
			report.Error(err.Error(), "run calciforge secret set "+name)
		} else if p.secrets.Hide(value) == value {
			report.Warn("the secret "+name+" is too short to be masked if a server echoes it", "use one of 8 characters or more")
		}
	}
	if len(report.Findings) == 0 {
		report.OK(fmt.Sprintf("the proxy at %s has every secret that its agents may use", p.settings.Bind))
	}
}
