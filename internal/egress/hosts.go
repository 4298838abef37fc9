package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/calciforge/calciforge/internal/config"
)

// hostPattern is a name with its subdomains, a name with * inside labels, or an address.
type hostPattern struct{ name, port string }

type hosts []hostPattern

var validHost = regexp.MustCompile(`^[a-z0-9_*-]+(\.[a-z0-9_*-]+)*$`)

func parseHosts(table *config.Table, key string, patterns []string) (parsed hosts) {
	for _, text := range patterns {
		pattern := exactly(&url.URL{Host: text})
		if isAddress(text) {
			pattern = hostPattern{name: strings.ToLower(text)}
		}
		if !validHost.MatchString(pattern.name) && !isAddress(pattern.name) || pattern.name == "*" {
			table.Errorf(key, "has %q: write a host alone, such as api.example.com, *.example.com or 10.0.0.5:8443", text)
		}
		parsed = append(parsed, pattern)
	}
	return parsed
}

func exactly(target *url.URL) hostPattern {
	return hostPattern{strings.ToLower(strings.TrimSuffix(target.Hostname(), ".")), target.Port()}
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

func (h hosts) include(target *url.URL) bool {
	// Lower-casing makes gİthub.com into github.com, while the transport dials its punycode.
	if strings.ContainsFunc(target.Host, func(r rune) bool { return r > unicode.MaxASCII }) {
		return false
	}
	host := exactly(target)
	port := cmp.Or(host.port, map[string]string{"http": "80", "https": "443"}[target.Scheme])
	return slices.ContainsFunc(h, func(pattern hostPattern) bool {
		return (pattern.port == "" || pattern.port == port) && pattern.matches(host.name)
	})
}

func (p hostPattern) matches(name string) bool {
	if !strings.Contains(p.name, "*") {
		return name == p.name || !isAddress(p.name) && !isAddress(name) && strings.HasSuffix(name, "."+p.name)
	}
	// 10.0.0.* stands for addresses, and not for a name that starts like one.
	if isAddress(strings.ReplaceAll(p.name, "*", "1")) != isAddress(name) {
		return false
	}
	matched, _ := path.Match(strings.ReplaceAll(p.name, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matched
}

func within(addr netip.Addr, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}

// checkAddress refuses what is not on the public internet, unless private is allowed, and the
// addresses at which clouds hand out credentials in any case.
func checkAddress(addr netip.Addr, allowPrivate bool) error {
	addr = addr.Unmap().WithZone("")
	if within(addr, "64:ff9b::/96") { // NAT64
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() && !addr.IsLoopback() || within(addr, "fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.0/24") {
		return refuse(http.StatusForbidden, "%s is a link-local, metadata or reserved address", addr)
	}
	isPrivate := addr.IsLoopback() || addr.IsPrivate() ||
		within(addr, "0.0.0.0/8", "100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4", "::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fec0::/10")
	if isPrivate && !allowPrivate {
		return refuse(http.StatusForbidden, "%s is a private address: see private_hosts under [egress]", addr)
	}
	return nil
}

// dial judges each address as it is about to be used, so that a name cannot change its answer between.
func (p *Policy) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	allowPrivate := p.private.include(&url.URL{Host: hostPort})
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		resolved, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return checkAddress(resolved.Addr(), allowPrivate)
	}}
	return dialer.DialContext(ctx, network, hostPort)
}

func (p *Policy) newTransport() (*http.Transport, error) {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := string(p.settings.UpstreamCA); file != "" {
		roots, err := os.ReadFile(file)
		if err == nil {
			trust.RootCAs, err = x509.SystemCertPool()
		}
		if err != nil {
			return nil, fmt.Errorf("upstream_ca_file: %w", err)
		}
		if !trust.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("upstream_ca_file: %s holds no PEM certificate", file)
		}
	}
	return &http.Transport{
		DialContext: p.dial, TLSClientConfig: trust, DisableCompression: true, MaxIdleConns: 64, MaxIdleConnsPerHost: 16, MaxResponseHeaderBytes: 1 << 20,
		IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 30 * time.Second, ResponseHeaderTimeout: 15 * time.Minute,
	}, nil
}
