// Package kimi drives Kimi: one process for each message, or a warm one over ACP.
package kimi

import (
	"slices"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

const defaultTimeout = 10 * time.Minute

type keys struct {
	Persistent bool `toml:"persistent"` // keep it warm, with streaming and approvals; default false
}

// New makes the factory of the kind "kimi-cli".
func New(runtime *local.Runtime) adapters.Factory {
	return func(cfg config.Agent, _ *adapters.Host) adapters.Agent {
		program := runtime.Program(cfg, local.Kimi)
		var own keys
		cfg.Decode(&own)
		line := parseArgs(program.Args)
		if !own.Persistent {
			return newOneShot(program, line)
		}
		if unused := slices.DeleteFunc(line.rest, func(arg string) bool { return arg == "acp" }); len(unused) > 0 {
			cfg.Errorf("args", "has %q, which a persistent Kimi does not take: use the keys model and tools, or remove persistent", unused)
		}
		profile := *ACP
		profile.Spec = func(program *local.Program, turn adapters.Turn, _ []string) (process.Spec, error) {
			spec, err := restricted(program, turn, []string{"acp"}, line.defaults...)
			spec.Env = append(spec.Env, line.env...)
			return spec, err
		}
		return acp.NewAgent(program, &profile, defaultTimeout)
	}
}
