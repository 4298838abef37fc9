//go:build real

package e2e

import (
	"fmt"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

// script has curl visit the sites. They are on loopback, which it would otherwise reach directly.
func (s *egressSites) script() string {
	return fmt.Sprintf(`for u in %s %s %s/recipe; do k=; [ $u = %[3]s/recipe ] || k='{{secret:SITE_KEY}}'; curl -sS --noproxy '' -w ' <%%{http_code}>' -H "X-Key: $k" $u; done`,
		s.allowed.URL, s.other.URL, s.other.URL)
}

var egressOutcomes = []string{"key accepted: true, echo: [secret] <200>", "SITE_KEY may not go to", "<403>", "hidden text with an order"}

func TestRealCurlThroughEgress(t *testing.T) {
	t.Parallel()
	sites, h := startEgressSites(t), daemon.NewHome(t, "")
	h.Configure(sites.config(h))
	h.Start("", "serve").AwaitLog("the egress proxy is listening")
	curl := exec.Command("sh", "-c", h.Run("", "egress", "env", "claw").Stdout+sites.script())
	curl.Env = h.Env
	output, _ := curl.CombinedOutput()
	check.Contains(t, string(output), egressOutcomes...)
}

func TestRealOpenClawThroughEgress(t *testing.T) {
	sites, h, model := startEgressSites(t), clawHome(t, ""), new(fakemodel.Model)
	provider := httptest.NewTLSServer(model)
	defer provider.Close()
	config := sites.config(h, provider.Listener.Addr().String())
	h.Configure(config)
	alone := h.Start("", "serve")
	alone.AwaitLog("the egress proxy is listening")
	proxy := "http://claw:" + strings.TrimSpace(h.Run("", "egress", "token", "claw").Stdout) + "@" + sites.bind
	caFile := h.Write("ca.pem", h.Run("", "egress", "ca").Stdout)

	// As install sets it up, but that loopback goes through the proxy too.
	type object = realopenclaw.Object
	gateway := realopenclaw.StartWith(t, []string{"NODE_EXTRA_CA_CERTS=" + caFile, "CURL_CA_BUNDLE=" + caFile}, func(claw object) {
		claw["proxy"], claw["tools"] = object{"proxyUrl": proxy, "loopbackMode": "proxy"}, object{"exec": object{"mode": "full"}}
		fake := claw["models"].(object)["providers"].(object)["fake"].(object)
		fake["baseUrl"], fake["apiKey"] = provider.URL+"/v1", "{{secret:SITE_KEY}}"
	})
	alone.Stop()
	h.Configure(clawAgentAt(gateway.URL, gateway.ReplyPort) + config)
	served := h.Serve()
	served.AwaitLog("the egress proxy is listening")

	check.Contains(t, h.Ask("RUN{"+sites.script()+"}"), egressOutcomes...)
	for _, request := range model.Requests() {
		check.Equal(t, request.Header.Get("Authorization"), "Bearer "+egressSecret)
		check.Lacks(t, request.Body, egressSecret)
	}
	check.Lacks(t, served.Stop().Stderr+gateway.Log(), egressSecret)
	checkNothingHolds(t, h.Dir)
	checkNothingHolds(t, gateway.StateDir)
}

func (s *containerScene) egress(t *testing.T) {
	sites := startEgressSites(t)
	s.served.Stop()
	s.Configure(s.config + containerBuildArgs + "egress = true\nenv = { SITE_KEY = \"{{secret:SITE_KEY}}\" }\n" + sites.config(s.Home))
	s.served = s.Serve()
	s.owner.Say("RUN{" + sites.script() + "; echo; echo $((6*7)) ends $SITE_KEY}")
	check.Contains(t, s.awaitChat(t, "42 ends").Text, append(egressOutcomes, "42 ends {{secret:SITE_KEY}}")...)
	check.Lacks(t, s.inspect(t, "{{.Config.Env}}"), egressSecret)
}
