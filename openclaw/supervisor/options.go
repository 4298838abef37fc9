package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

// EnvTunnel names the loopback address at which OpenClaw calls Calciforge.
const EnvTunnel = "CALCIFORGE_TUNNEL"

// Options say what to supervise, and how.
type Options struct {
	reconcile.Runtime
	Command string // the openclaw program
	Addr    string
	// BehindProxy means that a proxy in front lets only the owner through, so no login is asked for.
	BehindProxy bool
	// TunnelAddr, if not "", is where OpenClaw calls the Calciforge that has dialled in.
	TunnelAddr string

	// Boot runs before the first start, while health is already answered. What it leaves running
	// ends with ctx.
	Boot func(ctx context.Context, s *Supervisor)
	// Open holds further routes that answer GET and HEAD, to anyone and in any state.
	Open map[string]http.Handler
}

// FromEnvironment reads the supervisor's own settings. None comes from .env, which the agent can write.
func FromEnvironment(environ []string, logs io.Writer) (Options, error) {
	options := Options{Runtime: reconcile.Runtime{Environ: environ, Log: slog.New(slog.NewTextHandler(logs, nil))}}
	env := options.ProcessEnv()
	options.Command, options.TunnelAddr = cmp.Or(env["OPENCLAW_COMMAND"], "openclaw"), env[EnvTunnel]

	ports := map[string]int{"SETUP_PORT": 18789, "OPENCLAW_GATEWAY_PORT": 18790}
	for name := range ports {
		if text := strings.TrimSpace(env[name]); text != "" {
			port, err := strconv.ParseUint(text, 10, 16)
			if ports[name] = int(port); err != nil || port == 0 {
				return options, fmt.Errorf("%s must be a port, from 1 to 65535, not %q", name, text)
			}
		}
	}
	options.Addr = net.JoinHostPort(cmp.Or(env["SETUP_HOST"], "127.0.0.1"), strconv.Itoa(ports["SETUP_PORT"]))
	options.GatewayPort = ports["OPENCLAW_GATEWAY_PORT"]

	var err error
	if options.BehindProxy, err = strconv.ParseBool(cmp.Or(env["CALCIFORGE_AUTH_PROXY"], "false")); err != nil {
		return options, fmt.Errorf("CALCIFORGE_AUTH_PROXY must be true or false, not %q", env["CALCIFORGE_AUTH_PROXY"])
	}
	if dir := env["OPENCLAW_DATA_DIR"]; dir != "" {
		options.Dir, err = filepath.Abs(config.ExpandHome(dir))
		return options, err
	}
	// Not ~/.openclaw, whose gateway settings would be overwritten.
	dirs, err := config.UserDirs()
	options.Dir = filepath.Join(dirs.Data, "openclaw")
	return options, err
}

// ListenAndRun is Run on the addresses in the options.
func (s *Supervisor) ListenAndRun(ctx context.Context) error {
	listener, err := listen.Open(s.Addr, true, "")
	if err != nil {
		return fmt.Errorf("opening SETUP_PORT: %w", err)
	}
	defer listener.Close()
	var near net.Listener
	if s.TunnelAddr != "" {
		if near, err = listen.Open(s.TunnelAddr, true, ""); err != nil {
			return fmt.Errorf("opening %s: %w", EnvTunnel, err)
		}
		defer near.Close()
	}
	return s.Run(ctx, listener, near)
}
