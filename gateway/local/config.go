package local

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"

	"github.com/calciforge/calciforge/gateway/hook"
	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/internal/config"
)

type table struct {
	*config.Table
	Enabled bool        `toml:"enabled"` // default false
	Current string      `toml:"current"` // the model to load at start; default none
	Models  []Model     `toml:"models"`
	Server  serverTable `toml:"mlx_lm"`
}

// Model is a model that the server can load.
type Model struct {
	*config.Table
	ID          string `toml:"id"`            // the name that callers ask for
	Source      string `toml:"hf_id"`         // the name that the server knows it by
	Server      string `toml:"provider_type"` // "mlx_lm", the only one
	DisplayName string `toml:"display_name"`  // shown in listings
}

type serverTable struct {
	*config.Table
	Command        string   `toml:"command"`                 // default "mlx_lm.server"
	Host           string   `toml:"host"`                    // default "127.0.0.1"
	Port           int      `toml:"port"`                    // default 8080
	StartupSeconds int      `toml:"startup_timeout_seconds"` // for the server, and for each hook; default 120
	ExtraArgs      []string `toml:"extra_args"`              // follow --model, --host and --port
	Hooks          struct {
		Before string `toml:"pre_switch"`  // a shell command, whose failure stops the switch
		After  string `toml:"post_switch"` // a shell command, run once the new model answers
	} `toml:"hooks"`
}

func (t *serverTable) Defaults() {
	*t = serverTable{Command: "mlx_lm.server", Host: "127.0.0.1", Port: 8080, StartupSeconds: 120}
}

func (t *serverTable) address() string { return net.JoinHostPort(t.Host, strconv.Itoa(t.Port)) }

// Load reads [local_models], and starts nothing. gatewayBind is "" if the gateway is off.
func Load(cfg *config.Config, names *models.Resolver, gatewayBind string, log *slog.Logger) *Manager {
	var file struct {
		Local table `toml:"local_models"`
	}
	cfg.Decode(&file)
	t := file.Local
	m := &Manager{server: t.Server, runner: hook.Runner{Masker: &cfg.Secrets.Masker}, log: log}
	m.life, m.end = context.WithCancel(context.Background())
	if !t.Enabled {
		if len(t.Models) > 0 && !t.Has("enabled") {
			t.Warnf("enabled", "is missing, so these models are off: add enabled = true")
		}
		return m
	}
	m.models, m.first = t.Models, t.Current
	for _, model := range t.Models {
		model.Require("id", "hf_id")
		names.Claim(model.Table, "id", model.ID, "the local model")
		if !slices.Contains([]string{"", "mlx_lm"}, model.Server) {
			model.Errorf("provider_type", `must be "mlx_lm": reach a server that you run yourself through [[proxy.providers]]`)
		}
	}
	if _, known := m.Find(t.Current); t.Current != "" && !known {
		t.Errorf("current", "names %q, which is not in [[local_models.models]]", t.Current)
	}
	t.Server.validate(gatewayBind)
	return m
}

func (t *serverTable) validate(gatewayBind string) {
	if t.Port < 1 || t.Port > 65535 {
		t.Errorf("port", "must be from 1 to 65535, not %d", t.Port)
	}
	if _, port, _ := net.SplitHostPort(gatewayBind); port == strconv.Itoa(t.Port) {
		t.Errorf("port", "is %d, which is the gateway's own: set another, such as port = 8081", t.Port)
	}
	if t.StartupSeconds < 1 || t.StartupSeconds > 86400 {
		t.Errorf("startup_timeout_seconds", "must be from 1 to 86400, not %d", t.StartupSeconds)
	}
}
