package egress

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

func TestOnlyPublicAddressesAreReachedUnasked(t *testing.T) {
	for _, class := range []struct {
		addresses       string
		unasked, listed bool
	}{
		{"93.184.216.34 2606:2800:220:1::1 64:ff9b::5db8:d822", true, true},
		{"127.0.0.1 ::1 ::ffff:127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 64:ff9b::a00:1 2002:7f00:1::", false, true},
		{"169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fd00:ec2::254 100.100.100.200 fe80::1%eth0 0.0.0.0 :: 224.0.0.1", false, false},
	} {
		for text := range strings.FieldsSeq(class.addresses) {
			addr := netip.MustParseAddr(text)
			if unasked, listed := checkAddress(addr, false), checkAddress(addr, true); (unasked == nil) != class.unasked || (listed == nil) != class.listed {
				t.Errorf("%s: unasked %v, listed %v", text, unasked, listed)
			}
		}
	}
}

func TestHostPatterns(t *testing.T) {
	for pattern, cases := range map[string][2]string{
		"Example.com":     {"example.com API.example.com. a.b.example.com:8443", "badexample.com example.com.evil.test"},
		"*.example.com":   {"a.example.com", "example.com a.b.example.com a。b.example.com"},
		"api.git.test":    {"API.GIT.test", "api.gİt.test"},
		"api-*.test":      {"api-eu.test", "api-eu.evil.test"},
		"example.com:443": {"example.com example.com:443", "example.com:8443"},
		"10.0.0.*":        {"10.0.0.7", "10.0.0.evil 10.0.1.7"},
		"10.0.0.5":        {"10.0.0.5:81", "a.10.0.0.5"},
		"fd12::1":         {"[fd12::1]:81", "[fd12::2]"},
	} {
		for i, names := range cases {
			for host := range strings.FieldsSeq(names) {
				if got := parseHosts(nil, "", []string{pattern}).include(&url.URL{Scheme: "https", Host: host}); got != (i == 0) {
					t.Errorf("%s includes %s: %v", pattern, host, got)
				}
			}
		}
	}
}
