package install

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/internal/textfile"
)

// readProxy reads the password and the CA that go with proxy_endpoint.
func (s *Spec) readProxy() (problems []string) {
	var err error
	if s.proxy.Password, err = s.token("proxy_token", "proxy_token_file"); err != nil {
		problems = append(problems, err.Error())
	}
	if path := s.values["proxy_ca_file"]; path != "" {
		text, err := textfile.Read(config.ExpandHome(path))
		if s.proxy.Certificate = []byte(text); err != nil {
			problems = append(problems, fmt.Sprintf("proxy_ca_file cannot be read: %v", err))
		} else if strings.Contains(text, "PRIVATE KEY") || !x509.NewCertPool().AppendCertsFromPEM(s.proxy.Certificate) {
			problems = append(problems, "proxy_ca_file must hold a certificate and no key, as `calciforge egress ca` prints it")
		}
	}
	if s.values["proxy_endpoint"] == "" && (s.proxy.Password != "" || s.proxy.Certificate != nil) {
		problems = append(problems, "proxy_endpoint is missing, and the other proxy keys need it")
	}
	return problems
}

func (s *Spec) proxyURL() string {
	if s.proxy.Password == "" {
		return s.values["proxy_endpoint"]
	}
	return s.proxy.URL(*s.url("proxy_endpoint"), s.Name)
}

// surveyTrust finds the files that have OpenClaw trust the proxy's CA. Node reads its variable
// only as it starts, so that must be set in the service.
func (c *claw) surveyTrust(ctx context.Context) error {
	caFile := filepath.Join(c.stateDir, "calciforge-egress-ca.pem")
	path, text := c.service.DropIn("calciforge-egress", egress.Trust(caFile))
	if path == "" && c.proxy.Certificate != nil {
		return errors.New("proxy_ca_file needs systemd: leave it out, and set NODE_EXTRA_CA_CERTS in OpenClaw's launchd service")
	} else if path == "" {
		return nil
	}
	certificate, err := c.host.Read(ctx, caFile)
	if err != nil {
		return err
	}
	dropIn, err := c.host.Read(ctx, path)
	c.trust = []wanted{{certificate, c.proxy.Certificate}, {dropIn, []byte(text)}}
	c.service.Redefined = dropIn.Exists() || c.proxy.Certificate != nil
	return err
}
