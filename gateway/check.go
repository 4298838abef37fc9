package gateway

import (
	"context"
	"net"
	"net/url"
	"slices"
	"sync"

	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/listen"
)

// Check implements checkup.Checker.
func (g *Gateway) Check(ctx context.Context, report *checkup.Report) {
	g.local.Check(ctx, report)
	if !g.Enabled() {
		return
	}
	parts := slices.Repeat([]checkup.Report{{Subject: report.Subject, Network: report.Network}}, len(g.routes.Providers))
	var checking sync.WaitGroup
	for i, provider := range g.routes.Providers {
		checking.Go(func() { provider.Check(ctx, &parts[i]) })
	}
	checking.Wait()
	for _, part := range parts {
		report.Findings = append(report.Findings, part.Findings...)
	}
}

// ListensAt reports whether endpoint is the gateway's own address.
func (g *Gateway) ListensAt(endpoint string) bool {
	host, port, _ := net.SplitHostPort(g.settings.Bind)
	target, err := url.Parse(endpoint)
	return g.Enabled() && err == nil && target.Port() == port && (target.Hostname() == host || listen.IsLoopback(target.Host))
}

// Serves reports whether a request for model would reach a provider.
func (g *Gateway) Serves(model string) bool {
	name := g.resolver.Follow(model)
	_, served := g.target(name, "")
	return served || g.resolver.IsSelector(name)
}
