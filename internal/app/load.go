// Package app puts the program together: a config, the agents and channels that it names, the
// router and the gateway.
package app

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	agentkinds "github.com/calciforge/calciforge/adapters/all"
	channelkinds "github.com/calciforge/calciforge/channels/all"
	"github.com/calciforge/calciforge/gateway"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/internal/scan"
	"github.com/calciforge/calciforge/internal/secretpage"
	"github.com/calciforge/calciforge/internal/suggest"
	"github.com/calciforge/calciforge/router"
	"github.com/calciforge/calciforge/router/roster"
)

// Setup is where this run's config and state are.
type Setup struct {
	Dirs    config.Dirs
	Config  string // the file; "" if there is none
	Version string
	// ProxyOnly serves the gateway alone, whether or not the config turns it on.
	ProxyOnly bool
}

// Locate finds the config: at path if that is given, else on the search path.
func Locate(path, version string) (setup Setup, err error) {
	setup.Version = version
	if setup.Dirs, err = config.UserDirs(); err != nil {
		return setup, err
	}
	if path = config.ExpandHome(path); path == "" {
		if path, _ = setup.Dirs.Find(); path == "" {
			return setup, nil
		}
	}
	if setup.Config, err = filepath.Abs(path); err == nil {
		_, err = os.Stat(setup.Config)
	}
	if err != nil {
		return setup, fmt.Errorf("reading the config: %w", err)
	}
	return setup, nil
}

// configIdentity is the same for every way of naming the config file.
func (s Setup) configIdentity() string {
	if resolved, err := filepath.EvalSymlinks(s.Config); err == nil && s.Config != "" {
		return resolved
	}
	return s.Config
}

// RequireConfig explains that there is no config file, if there is none.
func (s Setup) RequireConfig() error {
	if s.Config != "" {
		return nil
	}
	return fmt.Errorf("no config file: looked for %s. Write one with `calciforge init`, or pass --config. `calciforge chat` works without one",
		strings.Join(s.Dirs.SearchPath(), ", "))
}

// App is a valid config with everything that it names built, and nothing started.
type App struct {
	Setup    Setup
	Config   *config.Config
	Agents   map[string]adapters.Agent
	Channels []router.Channel // the enabled ones
	Gateway  *gateway.Gateway
	Scanner  *scan.Scanner
	Egress   *egress.Policy
	Log      *slog.Logger

	host        *adapters.Host
	pages       *secretpage.Pages
	proxy       *egress.Proxy // outlives a reload
	closeAgents func()
}

// Load builds the app. Warnings go to notes, and the log to logs. Without a config file, it
// uses the agents that it finds on PATH.
func Load(setup Setup, notes, logs io.Writer) (*App, error) {
	cfg, err := readConfig(setup, notes)
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if name := os.Getenv("CALCIFORGE_LOG"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return nil, errors.New("CALCIFORGE_LOG must be debug, info, warn or error")
	}
	log := slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: level, ReplaceAttr: cfg.Secrets.HideAttr}))
	app := &App{Setup: setup, Config: cfg, Log: log, host: &adapters.Host{Log: log, Config: cfg, Dirs: setup.Dirs}}
	app.build()
	app.host.Models = newLiveGateway(app.Gateway)
	app.proxy = egress.New(app.Egress, log)
	app.host.Egress = app.proxy
	if err := app.check(notes); err != nil {
		return nil, err
	}
	return app, nil
}

// build makes all that the config names, and so has every key decoded.
func (a *App) build() {
	a.buildAgents()
	a.buildChannels()
	a.pages = secretpage.New(a.Config, a.Log)
	a.Gateway = gateway.New(a.Config, gateway.Options{Log: a.Log, StateDir: a.Setup.Dirs.State(), Version: a.Setup.Version, ProxyOnly: a.Setup.ProxyOnly})
	a.Scanner = scan.New(a.Config)
	a.Egress = egress.NewPolicy(a.Config, a.Scanner, a.Setup.Dirs.State())
}

func (a *App) check(notes io.Writer) error {
	warnings, err := a.Config.Problems()
	for _, warning := range warnings {
		fmt.Fprintln(notes, "warning:", a.Config.Secrets.Hide(warning.String()))
	}
	if err != nil {
		return fmt.Errorf("the config has errors:\n%s", a.Config.Secrets.Hide(err.Error()))
	}
	return nil
}

func readConfig(setup Setup, notes io.Writer) (*config.Config, error) {
	if setup.Config != "" {
		return config.Load(setup.Config)
	}
	text, note := discoverAgents()
	fmt.Fprintln(notes, note)
	return config.Parse(setup.Dirs.SearchPath()[0], text)
}

func (a *App) buildAgents() {
	kinds, closeAgents := agentkinds.Kinds(a.host)
	a.Agents, a.closeAgents = map[string]adapters.Agent{}, closeAgents
	for _, agent := range a.Config.Agents {
		if build, ok := kinds[agent.Kind]; ok {
			a.Agents[agent.ID] = build(agent, a.host)
		} else if instead := alternativeTo(agent.Kind); instead != "" {
			agent.Errorf("kind", "%q is not supported: use %s", agent.Kind, instead)
			agent.Abandon()
		} else {
			refuseKind(agent.Table, agent.Kind, slices.Sorted(maps.Keys(kinds)))
		}
	}
}

// alternativeTo names what to use for the kinds of Calciforge that this program leaves out.
func alternativeTo(kind string) string {
	switch {
	case kind == "openclaw-native" || kind == "openclaw-http" || kind == "openclaw":
		return `"openclaw-channel"`
	case kind == "hermes" || kind == "ironclaw" || strings.HasPrefix(kind, "zeroclaw"):
		return `"openai-compat" if it serves /v1/chat/completions, or else "acp" or "cli"`
	case kind == "dirac-cli":
		return `"cli" or "acp"`
	}
	return ""
}

func (a *App) buildChannels() {
	kinds := channelkinds.Kinds()
	for _, channel := range a.Config.Channels {
		build, known := kinds[channel.Kind]
		switch {
		case !channel.Enabled:
			channel.Abandon()
		case !known:
			refuseKind(channel.Table, channel.Kind, slices.Sorted(maps.Keys(kinds)))
		default:
			channel.StateDir = a.Setup.Dirs.State()
			built := build(channel, a.Log.With("channel", channel.ID))
			roster.NormalizeAliases(a.Config, channel, built)
			a.Channels = append(a.Channels, router.Channel{Config: channel, Channel: built})
		}
	}
}

func refuseKind(table *config.Table, kind string, known []string) {
	table.Errorf("kind", "%q is not one of %s%s", kind, strings.Join(known, ", "), suggest.Hint(kind, known))
	table.Abandon()
}
