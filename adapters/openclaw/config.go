// Package openclaw runs turns on an OpenClaw gateway: through the bridge plugin, which answers
// by callback, or over the gateway's own WebSocket protocol.
package openclaw

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
)

// Kind is the agent's kind in the config.
const Kind = "openclaw-channel"

const (
	transportBridge    = "bridge"
	transportWebSocket = "websocket"
)

// ValidAgentID matches the names that OpenClaw's agents can have.
var ValidAgentID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// placement holds the keys that an agent compares with those of the other agents.
type placement struct {
	Endpoint  string `toml:"endpoint"`          // the gateway's URL; required
	AgentID   string `toml:"openclaw_agent_id"` // OpenClaw's name for the agent; defaults to id
	Transport string `toml:"transport"`         // "bridge", the default, or "websocket"
	ReplyPort int    `toml:"reply_port"`        // where the bridge posts replies; 18797
	ReplyBind string `toml:"reply_bind"`        // that listener's host, or host:port; 127.0.0.1
}

type credentials struct {
	APIKey     config.Credential `toml:"api_key"`          // the plugin's authToken, or the gateway's token
	AuthToken  config.Credential `toml:"auth_token"`       // stands in for api_key; then $CALCIFORGE_AGENT_TOKEN does
	ReplyToken config.Credential `toml:"reply_auth_token"` // the plugin's replyAuthToken; the bridge requires it
}

func placementOf(cfg config.Agent) placement {
	p := placement{ReplyPort: 18797}
	cfg.Decode(&p)
	p.AgentID = cmp.Or(strings.TrimSpace(p.AgentID), cfg.ID)
	p.Transport = cmp.Or(strings.ToLower(strings.TrimSpace(p.Transport)), transportBridge)
	return p
}

// url is the endpoint in its HTTP form, or nil if it is no gateway's URL.
func (p placement) url() *url.URL {
	endpoint, err := url.Parse(strings.TrimRight(strings.TrimSpace(p.Endpoint), "/"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil {
		return nil
	}
	if endpoint.Scheme = strings.Replace(endpoint.Scheme, "ws", "http", 1); endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil
	}
	endpoint.Path = strings.TrimSuffix(endpoint.Path, inboundPath)
	return endpoint
}

// gateway is the same for all spellings of a loopback endpoint.
func (p placement) gateway() string {
	switch endpoint := p.url(); {
	case endpoint == nil:
		return ""
	case listen.IsLoopback(endpoint.Host):
		return ":" + endpoint.Port() + endpoint.Path
	default:
		return strings.ToLower(endpoint.Host) + endpoint.Path
	}
}

func (p placement) replyAddr() string {
	if _, _, err := net.SplitHostPort(p.ReplyBind); err == nil {
		return p.ReplyBind
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(p.ReplyBind, "[] "), "127.0.0.1"), strconv.Itoa(p.ReplyPort))
}

// SameGateway reports whether two endpoints are spellings of one.
func SameGateway(a, b string) bool {
	return placement{Endpoint: a}.gateway() == placement{Endpoint: b}.gateway()
}

// ReplyAddr is where an agent listens for a bridge's replies, or "" if it has no bridge.
func ReplyAddr(agent config.Agent) string {
	if agent.Kind != Kind {
		return ""
	}
	if p := placementOf(agent); p.Transport == transportBridge {
		return p.replyAddr()
	}
	return ""
}

// New is the adapters.Factory of Kind.
func New(cfg config.Agent, host *adapters.Host) adapters.Agent {
	place := placementOf(cfg)
	var secrets credentials
	cfg.Decode(&secrets)
	place.check(cfg)
	place.checkReplyPort(cfg, host.Config.Agents)
	settings := Settings{
		ID: cfg.ID, Endpoint: place.url(), AgentID: place.AgentID,
		Timeout:     time.Duration(cfg.TimeoutMS) * time.Millisecond,
		Token:       secrets.token(cfg, host),
		SharesAgent: place.sharesAgent(cfg, host.Config.Agents),
	}
	if place.Transport == transportWebSocket {
		cfg.Inert("reply_port", "reply_bind", "reply_auth_token", "reply_auth_token_file")
		settings.SetsModel = cfg.Model != "" || cfg.AllowModelOverride
		return NewSocket(settings, host)
	}
	for _, key := range []string{"model", "allow_model_override"} {
		if cfg.Has(key) {
			cfg.Warnf(key, `has no effect through the bridge: choose the model in OpenClaw, or set transport = "websocket"`)
		}
	}
	if err := listen.Check(place.replyAddr(), secrets.ReplyToken.IsSet(), "reply_auth_token"); err != nil {
		cfg.Errorf("reply_bind", "%v", err)
	} else if !secrets.ReplyToken.IsSet() {
		cfg.Warnf("reply_auth_token", "is missing, so this agent cannot run: set it, or reply_auth_token_file, to the plugin's replyAuthToken")
	}
	settings.ReplyAddr, settings.ReplyToken = place.replyAddr(), secrets.ReplyToken.Resolve
	return NewBridge(settings, host)
}

func (p placement) check(cfg config.Agent) {
	cfg.Require("endpoint")
	if p.url() == nil {
		cfg.Errorf("endpoint", `must be the URL of OpenClaw's gateway, with no password in it, such as "http://127.0.0.1:18789"`)
	}
	if !ValidAgentID.MatchString(p.AgentID) {
		cfg.Errorf("openclaw_agent_id", `must name one of OpenClaw's agents, such as "main", and %q cannot`, p.AgentID)
	}
	if p.Transport != transportBridge && p.Transport != transportWebSocket {
		cfg.Errorf("transport", "must be %q or %q, not %q", transportBridge, transportWebSocket, p.Transport)
	}
	if p.ReplyPort < 1 || p.ReplyPort > 65535 {
		cfg.Errorf("reply_port", "must be from 1 to 65535, not %d", p.ReplyPort)
	}
	if cfg.Tools == config.ToolsNone || cfg.Tools == config.ToolsReadOnly {
		cfg.Errorf("tools", "= %q cannot be enforced on OpenClaw: remove it, and limit the agent's tools in openclaw.json", cfg.Tools)
	}
	cfg.Inert("cwd")
}

// sharesAgent reports whether another agent, wherever it is in the file, is the same one in OpenClaw.
func (p placement) sharesAgent(cfg config.Agent, agents []config.Agent) bool {
	return slices.ContainsFunc(agents, func(agent config.Agent) bool {
		if agent.ID == cfg.ID || agent.Kind != Kind {
			return false
		}
		other := placementOf(agent)
		return other.gateway() == p.gateway() && strings.EqualFold(other.AgentID, p.AgentID)
	})
}

// checkReplyPort records an error if an earlier agent listens on the same port at another address.
func (p placement) checkReplyPort(cfg config.Agent, agents []config.Agent) {
	for _, agent := range agents {
		if agent.ID == cfg.ID {
			break
		}
		if agent.Kind != Kind {
			continue
		}
		other := placementOf(agent)
		_, port, _ := net.SplitHostPort(p.replyAddr())
		if p.Transport == transportBridge && other.Transport == transportBridge &&
			other.replyAddr() != p.replyAddr() && strings.HasSuffix(other.replyAddr(), ":"+port) {
			cfg.Errorf("reply_bind", "differs from that of %q, which has the same port: make them equal, or change reply_port", agent.ID)
		}
	}
}

func (c credentials) token(cfg config.Agent, host *adapters.Host) func() (string, error) {
	switch {
	case c.APIKey.IsSet():
		return c.APIKey.Resolve
	case c.AuthToken.IsSet():
		return c.AuthToken.Resolve
	}
	token := strings.TrimSpace(os.Getenv("CALCIFORGE_AGENT_TOKEN"))
	if token == "" {
		cfg.Warnf("api_key", "is missing, and OpenClaw will want a token: set api_key or api_key_file")
	}
	host.Config.Secrets.Add(token)
	return func() (string, error) { return token, nil }
}
