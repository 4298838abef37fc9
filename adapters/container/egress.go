package container

import (
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

// withEgress adds the way to the egress proxy to variables. A secret that the proxy fills in for
// this agent goes into the container as its placeholder.
func withEgress(variables func(string) (reconcile.Env, error), id string, host *adapters.Host) func(string) (reconcile.Env, error) {
	var file struct {
		Egress struct {
			*config.Table
			Agents map[string][]string `toml:"agents"`
		} `toml:"egress"`
	}
	host.Config.Decode(&file)
	return func(token string) (reconcile.Env, error) {
		env, err := variables(token)
		if err != nil {
			return nil, err
		}
		for _, secret := range file.Egress.Agents[id] {
			value, _ := host.Config.Secrets.Lookup(secret) // one that is not set is in no variable
			for name, text := range env {
				if value != "" && (text == value || len(value) >= 8) {
					env[name] = strings.ReplaceAll(text, value, "{{secret:"+secret+"}}")
				}
			}
		}
		access, err := egress.AccessFor(host.Dirs.State(), id)
		host.Config.Secrets.Add(access.Password)
		env[supervisor.EnvEgress] = access.URL(url.URL{Scheme: "http", Host: tunnelAddr}, id)
		env[supervisor.EnvEgressCA] = base64.StdEncoding.EncodeToString(access.Certificate)
		return env, err
	}
}
