package install

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/install/configedit"
	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/internal/listen"
)

const (
	defaultReplyPort = "18797"
	agentTimeoutMS   = int64(600_000)
)

// credential is one of an agent's two tokens.
type credential struct {
	key     string // in Calciforge's config
	setting string // in the plugin's
	suffix  string // of its file's name
	value   *string
}

func (c *claw) credentials() []credential {
	all := []credential{{"api_key", "authToken", ".token", &c.Token}, {"reply_auth_token", "replyAuthToken", ".reply-token", &c.ReplyToken}}
	if c.Adapter == "openai-compat" {
		return all[:1]
	}
	return all
}

// holding wants a file to hold token, and leaves its text alone if it does.
func holding(file host.File, token string) wanted {
	if strings.TrimSpace(file.Text) == token {
		return wanted{file, []byte(file.Text)}
	}
	return wanted{file, []byte(token + "\n")}
}

// addAgent puts the claw in doc, settles its tokens, and returns their files.
func (h *hub) addAgent(ctx context.Context, doc *configedit.Document, c *claw) (files []wanted, err error) {
	kind := doc.Text(c.Name, "kind")
	if kind != "" && !strings.EqualFold(kind, c.Adapter) {
		return nil, fmt.Errorf("name is taken by an agent of kind %q: choose another", kind)
	}
	var settings []configedit.Setting
	set := func(key string, value any) {
		if value != "" {
			settings = append(settings, configedit.Setting{Key: key, Value: value})
		}
	}
	set("kind", cmp.Or(kind, c.Adapter))
	if c.Adapter == "cli" {
		set("command", c.values["command"])
		doc.SetAgent(c.Name, settings)
		return nil, doc.Allow(c.Name)
	}
	set("endpoint", c.values["endpoint"])
	set("model", c.values["model"])
	if c.Adapter == "openai-compat" && cmp.Or(c.values["model"], doc.Text(c.Name, "model")) == "" {
		set("allow_model_override", true) // without either, the config is invalid
	}
	if c.doc != nil {
		if transport := doc.Text(c.Name, "transport"); transport != "" && transport != "bridge" {
			return nil, fmt.Errorf("name is taken by an agent with transport = %q, which needs no bridge: choose another", transport)
		}
		bind, err := replyAddress(doc, c)
		if err != nil {
			return nil, err
		}
		set("openclaw_agent_id", cmp.Or(c.values["openclaw_agent_id"], doc.Text(c.Name, "openclaw_agent_id"), agentOf(c.doc, c.Name)))
		set("reply_bind", bind)
		if kind == "" {
			set("timeout_ms", agentTimeoutMS)
		}
	}
	for _, credential := range c.credentials() {
		file, path, err := h.placeToken(ctx, doc, c, credential)
		if err != nil {
			return nil, err
		}
		if set(credential.key+"_file", path); path != "" {
			files = append(files, holding(file, *credential.value))
		}
	}
	doc.SetAgent(c.Name, settings)
	return files, doc.Allow(c.Name)
}

func (h *hub) tokenPath(name string, credential credential) string {
	return filepath.Join(h.home, "secrets", strings.ToLower(name)+credential.suffix)
}

// placeToken settles a token: the spec's, else the one in place on either host, else a new one.
// It returns the file for it, and how the config names that; "" if it needs none.
func (h *hub) placeToken(ctx context.Context, doc *configedit.Document, c *claw, credential credential) (file host.File, named string, err error) {
	own, inline := h.tokenPath(c.Name, credential), doc.Text(c.Name, credential.key)
	named = doc.Text(c.Name, credential.key+"_file")
	path := h.host.Expand(cmp.Or(named, own))
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(h.configPath), path)
	}
	if file, err = h.host.Read(ctx, filepath.Clean(path)); err != nil {
		return file, "", err
	}
	stored := strings.TrimSpace(strings.TrimPrefix(file.Text, "\ufeff"))
	candidates := []string{*credential.value, stored, inline, c.setting(credential.setting)}
	if c.doc != nil {
		candidates = append(candidates, rand.Text())
	}
	at := slices.IndexFunc(candidates, isToken)
	if at < 0 {
		return file, "", nil
	}
	token := candidates[at]
	*credential.value = token
	h.secrets.Add(token)
	if other := sharer(doc, c.Name, c.values["endpoint"]); other != "" && c.setting(credential.setting) != "" && c.setting(credential.setting) != token {
		return file, "", fmt.Errorf("the agent %q uses this OpenClaw with another %s: leave the tokens out, to share them", other, credential.key)
	}
	switch {
	case named == "" && inline == token:
		return file, "", nil
	case named != "" && file.Exists() && stored != token: // others may read the operator's file
		file, err = h.host.Read(ctx, own)
		return file, own, err
	}
	return file, cmp.Or(named, own), nil
}

// bridged lists the other agents that go through a bridge, with where each listens for replies.
func bridged(doc *configedit.Document, except string) (ids, addresses []string) {
	cfg, err := doc.Config()
	if err != nil { // Allow reports it
		return nil, nil
	}
	for _, agent := range cfg.Agents {
		if address := openclaw.ReplyAddr(agent); address != "" && !strings.EqualFold(agent.ID, except) {
			ids, addresses = append(ids, agent.ID), append(addresses, address)
		}
	}
	return ids, addresses
}

// sharer names another agent that goes through the bridge at endpoint, or returns "".
func sharer(doc *configedit.Document, name, endpoint string) string {
	ids, _ := bridged(doc, name)
	for _, id := range ids {
		if openclaw.SameGateway(doc.Text(id, "endpoint"), endpoint) {
			return id
		}
	}
	return ""
}

func withPort(bind, port string) string {
	if _, _, err := net.SplitHostPort(bind); err == nil {
		return bind
	}
	return net.JoinHostPort(strings.Trim(bind, "[]"), port)
}

// replyAddress is where to listen so that reply_webhook arrives. Agents that share a port must
// listen on the same address.
func replyAddress(doc *configedit.Document, c *claw) (string, error) {
	webhook := c.url("reply_webhook")
	bind, port := "0.0.0.0", cmp.Or(webhook.Port(), "80")
	if webhook.Scheme == "https" { // a proxy on this host ends the TLS
		bind, port = "127.0.0.1", defaultReplyPort
	} else if listen.IsLoopback(webhook.Host) {
		bind = webhook.Hostname()
	}
	port = cmp.Or(c.values["reply_port"], port)
	if current := withPort(doc.Text(c.Name, "reply_bind"), port); current != ":"+port && strings.HasSuffix(current, ":"+port) && !listen.IsLoopback(current) {
		bind = current // the operator has narrowed it
	}
	address := withPort(cmp.Or(c.values["reply_bind"], bind), port)
	ids, addresses := bridged(doc, c.Name)
	// The plugin has one replyWebhook for all of its agents.
	if i := slices.Index(ids, sharer(doc, c.Name, c.values["endpoint"])); i >= 0 && !strings.HasSuffix(addresses[i], ":"+port) {
		return "", fmt.Errorf("reply_webhook would take the replies of this OpenClaw away from the agent %q, which listens on %s: give that port", ids[i], addresses[i])
	}
	for i, other := range addresses {
		switch {
		case !strings.HasSuffix(other, ":"+port):
		case listen.IsLoopback(other) && !listen.IsLoopback(address):
			return "", fmt.Errorf("reply_webhook has the port on which the agent %q listens on loopback alone: choose another port", ids[i])
		default:
			return other, nil
		}
	}
	return address, nil
}
