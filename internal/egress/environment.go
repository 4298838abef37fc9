package egress

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"

	"github.com/calciforge/calciforge/internal/atomicfile"
)

// URL is the address of the proxy at endpoint, with the name and password of agent.
func (a Access) URL(endpoint url.URL, agent string) string {
	endpoint.User = url.UserPassword(agent, a.Password)
	return endpoint.String()
}

// Variables sends common programs through the proxy at proxyURL, and has them trust caFile.
func Variables(proxyURL, caFile string) map[string]string {
	variables := Trust(caFile)
	variables["NODE_USE_ENV_PROXY"] = "1"
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "OPENCLAW_PROXY_URL"} {
		variables[name] = proxyURL
	}
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		variables[name] = "localhost,127.0.0.1,::1"
	}
	return variables
}

// Trust has common programs trust the CA in caFile.
func Trust(caFile string) map[string]string {
	variables := map[string]string{}
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"} {
		variables[name] = caFile
	}
	return variables
}

// Environment returns the Variables for agent on this machine, and saves the CA's certificate as
// a file in dir, which agents must be able to read.
func (p *Policy) Environment(agent, dir string) (map[string]string, error) {
	if !p.Enabled() {
		return nil, errors.New("the egress proxy is off: add an [egress] table to the config")
	} else if !p.admits(agent) {
		return nil, fmt.Errorf("%s may not use the proxy: add `%s = []` under [egress.agents]", agent, agent)
	}
	access, err := AccessFor(filepath.Dir(p.dir), agent)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(p.settings.Bind)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	caFile := filepath.Join(dir, "egress-ca.pem")
	return Variables(access.URL(url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}, agent), caFile), atomicfile.Write(caFile, access.Certificate, 0o644)
}
