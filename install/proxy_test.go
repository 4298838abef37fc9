package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/install"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func TestAProxyIsSetUpWithItsCAAndTakenDown(t *testing.T) {
	t.Parallel()
	hub, claw, dir := newHub(t), newClaw(t), t.TempDir()
	access, err := egress.AccessFor(dir, "claw")
	caFile := filepath.Join(dir, "ca.pem")
	check.Must(t, err, os.WriteFile(caFile, access.Certificate, 0o600))
	proxied := claw.spec("claw") + ",proxy_endpoint=http://hub.test:8888,proxy_token=" + access.Password + ",proxy_ca_file="
	options := hub.options(proxied + caFile)
	options.SkipBackup = true

	check.Lacks(t, expect(t, install.Install, options, "ok claw\n"), access.Password)
	check.Contains(t, claw.text(clawConfigPath), `"proxyUrl": "http://claw:`+access.Password+`@hub.test:8888"`)
	const trusted = ".openclaw/calciforge-egress-ca.pem"
	check.Equal(t, claw.text(trusted), string(access.Certificate))
	check.Contains(t, claw.text(".config/systemd/user/openclaw-gateway.service.d/calciforge-egress.conf"), `Environment="NODE_EXTRA_CA_CERTS=`+strings.ReplaceAll(claw.path(trusted), "%", "%%"))
	check.Contains(t, claw.Read("calls"), "daemon-reload")
	expect(t, install.Install, options, "ok claw (unchanged)")

	expect(t, install.Uninstall, options, "ok claw\n")
	check.Equal(t, claw.text(clawConfigPath), clawConfig)
	check.Lacks(t, claw.snapshot(), "egress", "service.d")

	_, err = install.ParseSpecs([]string{proxied + filepath.Join(dir, "egress", "ca-key.pem")}, false)
	check.Contains(t, fmt.Sprint(err), "a certificate and no key")
}
