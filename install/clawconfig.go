package install

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/openclaw/bridge"
	"github.com/calciforge/calciforge/openclaw/clawjson"
)

var (
	entryPath = []string{"plugins", "entries", bridge.ID}
	allowPath = []string{"plugins", "allow"}
	bindPath  = []string{"gateway", "bind"}
	proxyPath = []string{"proxy", "proxyUrl"}
)

func settingPath(key string) []string { return slices.Concat(entryPath, []string{"config", key}) }

func gatewayPort(doc *clawjson.Document) string {
	return fmt.Sprint(cmp.Or(doc.Get("gateway", "port"), any(18789)))
}

// patch sets the plugin's keys, and returns the paths of any others that it had to set.
func patch(doc *clawjson.Document, spec Spec) (others [][]string, err error) {
	if doc.Is(false, "plugins", "enabled") || doc.Contains(bridge.ID, "plugins", "deny") {
		return nil, errors.New("plugins.enabled or plugins.deny in openclaw.json forbids the bridge: change that first")
	}
	doc.Set(true, slices.Concat(entryPath, []string{"enabled"})...)
	doc.Set(spec.Token, settingPath("authToken")...)
	doc.Set(spec.values["reply_webhook"], settingPath("replyWebhook")...)
	doc.Set(spec.ReplyToken, settingPath("replyAuthToken")...)
	if len(doc.List(allowPath...)) > 0 { // an empty list allows all
		doc.Add(bridge.ID, allowPath...)
	}
	if proxy := spec.proxyURL(); proxy != "" {
		if doc.Is(false, "proxy", "enabled") {
			return nil, errors.New("proxy_endpoint would have no effect: remove proxy.enabled from openclaw.json")
		}
		doc.Set(proxy, proxyPath...)
		others = append(others, proxyPath)
	}
	// An endpoint with another scheme or port is a proxy's, which reaches the gateway as it is.
	endpoint := spec.url("endpoint")
	isDirect := endpoint.Scheme == "http" && endpoint.Port() == gatewayPort(doc) && !listen.IsLoopback(endpoint.Host)
	if isDirect && slices.Contains([]string{"", "loopback"}, doc.String(bindPath...)) {
		if doc.Is("none", "gateway", "auth", "mode") {
			return nil, errors.New(`endpoint needs the gateway to listen on the network, but gateway.auth.mode is "none": give it a token first`)
		}
		doc.Set("lan", bindPath...)
		others = append(others, bindPath)
	}
	return others, nil
}

// unpatch takes the plugin out, and gives the other keys their original values.
func unpatch(doc, original *clawjson.Document, others [][]string) {
	if len(doc.List(allowPath...)) > 1 { // an empty list would allow all
		doc.Remove(bridge.ID, allowPath...)
	}
	doc.Delete(entryPath...)
	for _, path := range others {
		switch value := original.Get(path...); {
		case slices.Equal(path, bindPath) && !doc.Is("lan", path...): // the operator has chosen since
		case value == nil:
			doc.Delete(path...)
		default:
			doc.Set(value, path...)
		}
	}
	for _, path := range append(slices.Clone(others), entryPath) {
		for parent := path[:len(path)-1]; len(parent) > 0; parent = parent[:len(parent)-1] {
			if len(doc.Keys(parent...)) == 0 && original.Get(parent...) == nil {
				doc.Delete(parent...)
			}
		}
	}
}

// keyDiff lists the keys that differ. A diff of lines would show the secrets beside them.
func keyDiff(before, after *clawjson.Document, path ...string) (diff string) {
	old, now := before.Get(path...), after.Get(path...)
	if reflect.DeepEqual(old, now) {
		return ""
	}
	keys := slices.Concat(before.Keys(path...), after.Keys(path...))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		diff += keyDiff(before, after, append(path, key)...)
	}
	name := strings.Join(path, ".")
	for i, value := range []any{old, now} {
		shown, _ := json.Marshal(value) // it came from JSON
		if strings.HasSuffix(name, "Token") || strings.Contains(string(shown), "@") && slices.Equal(path, proxyPath) {
			shown = []byte("(hidden)")
		}
		if value != nil && len(keys) == 0 {
			diff += fmt.Sprintf("%c%s = %s\n", "-+"[i], name, shown)
		}
	}
	return diff
}

// agentOf chooses among OpenClaw's agents: the one with this name, else its default.
func agentOf(doc *clawjson.Document, name string) string {
	ids := doc.Keys("agents", "entries")
	preferred := []string{name}
	for _, id := range ids {
		if doc.Is(true, "agents", "entries", id, "default") {
			preferred = append(preferred, id)
		}
	}
	for _, want := range slices.Concat(preferred, []string{"main"}, ids) {
		if slices.ContainsFunc(ids, func(id string) bool { return strings.EqualFold(id, want) }) {
			return want
		}
	}
	return "main"
}
