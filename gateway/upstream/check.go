package upstream

import (
	"context"
	"fmt"
	"net/http"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It asks for the list of models, which costs nothing.
func (p *Provider) Check(ctx context.Context, report *checkup.Report) {
	name := fmt.Sprintf("the provider %q", p.ID)
	if _, err := p.key.Resolve(); err != nil {
		return
	}
	if _, err := p.resolveAccess(); err != nil {
		report.Error(fmt.Sprintf("the headers of %s cannot be filled in: %v", name, err), "set that secret wherever calciforge runs")
		return
	}
	if p.Type == "mock" || p.Type == "replay" {
		report.Warn(name+" gives canned answers", `for real models, set backend_type = "http" and a URL`)
		return
	}
	if !report.Network {
		return
	}
	if _, direct := p.transport.(*http.Transport); !direct { // a recorder would save the request
		if report.Reach(ctx, p.base, "start it, or correct its URL") {
			report.OK(name + " takes connections")
		}
		return
	}
	response, err := p.Do(ctx, Call{Method: http.MethodGet, Path: "/models", Protocol: p.protocols[0], Header: http.Header{}})
	if err != nil {
		report.Error(fmt.Sprintf("%s cannot be reached: %v", name, err), "start it, or correct its URL")
		return
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		report.OK(name + " answers")
	case http.StatusUnauthorized:
		report.Error(name+" refuses its key", "give it a current key")
	default:
		report.Warn(fmt.Sprintf("%s lists no models (%s), so its key is untested", name, response.Status), "check its URL, and try a request")
	}
}
