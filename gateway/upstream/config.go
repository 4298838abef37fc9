package upstream

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/standin"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/suggest"
)

// Helicone is the backend_type of Helicone's AI gateway.
const Helicone = "helicone"

const defaultID = "default"

var protocols = []wire.Protocol{wire.Chat, wire.Responses, wire.Messages}

// proxyTable describes the default backend, which serves what no provider claims.
type proxyTable struct {
	*config.Table
	Type           string                     `toml:"backend_type"`    // as for a provider
	URL            string                     `toml:"backend_url"`     // no default
	Key            config.Credential          `toml:"backend_api_key"` // as for a provider
	Headers        map[string]config.Template `toml:"headers"`         // sent to the default backend only
	Fixtures       config.Path                `toml:"fixtures_dir"`    // as for a provider
	Record         bool                       `toml:"record"`          // as for a provider
	TimeoutSeconds int                        `toml:"timeout_seconds"` // also each provider's default; default 300
	Providers      []providerTable            `toml:"providers"`
	Routes         []routeTable               `toml:"model_routes"`
}

type providerTable struct {
	*config.Table
	ID             string                     `toml:"id"`
	Type           string                     `toml:"backend_type"`    // "http", the default, "helicone", "mock" or "replay"
	URL            string                     `toml:"url"`             // what precedes /chat/completions
	Key            config.Credential          `toml:"api_key"`         // default none
	Headers        map[string]config.Template `toml:"headers"`         // added to each request
	Models         []models.Pattern           `toml:"models"`          // what it serves
	Protocols      []wire.Protocol            `toml:"protocols"`       // what it speaks; default all
	Thinking       *bool                      `toml:"thinking"`        // for requests that do not say; default off for Kimi
	TimeoutSeconds int                        `toml:"timeout_seconds"` // its longest silence
	OnSwitch       string                     `toml:"on_switch"`       // a shell command, run when !model picks one of its models
	Fixtures       config.Path                `toml:"fixtures_dir"`    // what "replay" reads and record writes
	Record         bool                       `toml:"record"`          // saves whole requests and answers; default false
}

type routeTable struct {
	*config.Table
	Pattern  models.Pattern `toml:"pattern"`
	Provider string         `toml:"provider"` // a provider's id
	Thinking *bool          `toml:"thinking"` // wins over the provider's
}

// Load reads the providers from the [proxy] table.
func Load(proxy *config.Table) *Routes {
	t := proxyTable{TimeoutSeconds: 300}
	proxy.Decode(&t)
	r := &Routes{transport: newTransport(), Timeout: Seconds(t.Table, t.TimeoutSeconds, 0)}
	var ids []string
	var listed []rule
	for _, p := range t.Providers {
		if p.Require("id"); slices.Contains(ids, p.ID) {
			p.Errorf("id", "is used twice: give each provider its own")
		}
		ids = append(ids, p.ID)
		p.Inert("command", "args", "env")
		provider := r.provider(p, "url")
		r.Providers = append(r.Providers, provider)
		models.CheckPatterns(p.Table, "models", p.Models...)
		for _, pattern := range p.Models {
			listed = append(listed, rule{pattern, provider, p.Thinking})
		}
	}
	for _, route := range t.Routes {
		route.Require("pattern", "provider")
		models.CheckPatterns(route.Table, "pattern", route.Pattern)
		if i := slices.Index(ids, route.Provider); i >= 0 {
			r.rules = append(r.rules, rule{route.Pattern, r.Providers[i], cmp.Or(route.Thinking, t.Providers[i].Thinking)})
		} else {
			route.Errorf("provider", "names %q, which is not in [[proxy.providers]]%s", route.Provider, suggest.Hint(route.Provider, ids))
		}
	}
	r.rules = append(r.rules, listed...)
	for i, p := range t.Providers {
		if !slices.ContainsFunc(r.rules, func(rule rule) bool { return rule.provider == r.Providers[i] }) {
			p.Warnf("models", `is empty and no route names this provider, so it serves nothing: add models = ["*"] or a list of names`)
		}
	}
	if t.URL != "" || t.Key.IsSet() || t.Type != "" && (t.Type != "http" || len(ids) == 0) {
		r.Default = r.provider(providerTable{
			Table: t.Table, ID: defaultID, Type: t.Type, URL: t.URL, Key: t.Key, Headers: t.Headers,
			TimeoutSeconds: t.TimeoutSeconds, Fixtures: t.Fixtures, Record: t.Record,
		}, "backend_url")
		r.Providers = append(r.Providers, r.Default)
	} else {
		t.Inert("headers", "fixtures_dir", "record")
	}
	return r
}

func (r *Routes) provider(t providerTable, urlKey string) *Provider {
	p := r.Endpoint(t.ID, &url.URL{}, t.Key, Seconds(t.Table, t.TimeoutSeconds, r.Timeout))
	p.Type, p.OnSwitch, p.extraHeaders = cmp.Or(t.Type, "http"), t.OnSwitch, t.Headers
	switch p.Type {
	case "http", Helicone:
		p.base, p.table, p.urlKey = BaseURL(t.Table, urlKey, t.URL), t.Table, urlKey
	case "mock":
		p.transport = standin.Mock{}
	case "replay":
		t.Require("fixtures_dir")
		p.transport = standin.Replay(string(t.Fixtures))
	default:
		t.Errorf("backend_type", `must be "http", "helicone", "mock" or "replay", not %q: "http" reaches any OpenAI-compatible service`, t.Type)
	}
	if t.Record {
		t.Require("fixtures_dir")
		p.transport = standin.Recorder{Dir: string(t.Fixtures), Base: p.base.Path, Next: p.transport}
	}
	for name := range t.Headers {
		if name == "" || strings.ContainsAny(name, ": \t\r\n") {
			t.Errorf("headers", "holds %q, which cannot be a header's name", name)
		}
	}
	for _, protocol := range t.Protocols {
		if !slices.Contains(protocols, protocol) {
			t.Errorf("protocols", `may hold "chat", "responses" and "messages", not %q`, protocol)
		}
	}
	if len(t.Protocols) > 0 {
		p.protocols = t.Protocols
	}
	return p
}

// CheckLoops reports providers whose address is the gateway's own, as llama.cpp's is by default.
func (r *Routes) CheckLoops(bind string) {
	host, port, _ := net.SplitHostPort(bind)
	isLocal := host == "" || listen.IsLoopback(host) || net.ParseIP(host).IsUnspecified()
	for _, p := range r.Providers {
		if p.table != nil && p.base.Port() == port && (p.base.Hostname() == host || isLocal && listen.IsLoopback(p.base.Host)) {
			p.table.Errorf(p.urlKey, "leads back to the gateway itself: give bind under [proxy] a port other than %s", port)
		}
	}
}

// Seconds reads a table's timeout_seconds, which is fallback if it is 0 for being absent.
func Seconds(table *config.Table, seconds int, fallback time.Duration) time.Duration {
	if table.Has("timeout_seconds") && (seconds < 1 || seconds > 86400) {
		table.Errorf("timeout_seconds", "must be from 1 to 86400; remove it to use the default")
	}
	return cmp.Or(time.Duration(seconds)*time.Second, fallback)
}

// BaseURL reads a service's address. People paste whole endpoints too, so that part is dropped.
func BaseURL(table *config.Table, key, text string) *url.URL {
	base, err := url.Parse(strings.TrimSpace(text))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		table.Errorf(key, `must be the service's address, such as "https://api.deepseek.com/v1" or "http://127.0.0.1:11434/v1"`)
		return &url.URL{}
	}
	if base.User != nil {
		table.Errorf(key, "holds a user name, which would not be sent: use a key, or an Authorization entry in headers")
	}
	base.Path = strings.TrimRight(base.Path, "/")
	for _, endpoint := range []string{"/chat/completions", "/responses", "/messages", "/audio/transcriptions", "/audio/speech"} {
		base.Path = strings.TrimSuffix(base.Path, endpoint)
	}
	return base
}

// newTransport leaves compression off, so that events are not held up in a compressor.
func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 256,
		ReadBufferSize:      16 << 10, // a burst of events takes few reads
		DisableCompression:  true,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}
