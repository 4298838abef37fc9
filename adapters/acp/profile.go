package acp

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// Profile is how a known ACP program is held to a tools level. The zero value is an unknown
// program, which we cannot restrict.
type Profile struct {
	Name     string
	Programs []string // what its command or package is called
	Vendor   local.Vendor
	Modes    map[config.Tools]string

	// Spec describes the process for a turn. The turn has no Workspace if the process is shared.
	Spec func(program *local.Program, turn adapters.Turn, args []string) (process.Spec, error)
	// Meta, if set, goes with each request that opens a session.
	Meta func(*local.Program, adapters.Turn) (map[string]any, error)
	// CanRead, if set, reports whether reading can be confined. If not, read-only becomes none.
	CanRead func(*local.Program) bool
	// ProcessPerSession means that each session costs a process anyway, which the pool must count.
	ProcessPerSession bool
	// HoldsOn means that a stopped turn's commands, and a closed session's lock, last as long as the process.
	HoldsOn bool
}

type keys struct {
	Profile string `toml:"profile"` // names a known program behind a wrapper; by default, command and args tell
}

func chooseProfile(cfg config.Agent, program *local.Program, profiles []*Profile) *Profile {
	var own keys
	cfg.Decode(&own)
	var names []string
	for _, profile := range profiles {
		if names = append(names, profile.Name); own.Profile == profile.Name || own.Profile == "" && profile.matches(program) {
			return profile
		}
	}
	if own.Profile != "" {
		cfg.Errorf("profile", "must be one of %q, not %q", names, own.Profile)
	}
	if cfg.Tools == config.ToolsNone || cfg.Tools == config.ToolsReadOnly {
		cfg.Warnf("tools", "only refuses what this agent asks permission for, since its program is not a known one: if it wraps one, set profile to one of %q", names)
	}
	return &Profile{}
}

// matches looks at the command, and at the package that a runner such as npx is given.
func (p *Profile) matches(program *local.Program) bool {
	words := []string{filepath.Base(program.Command)}
	if slices.Contains([]string{"npx", "bunx", "pnpx", "node"}, words[0]) {
		words = strings.FieldsFunc(strings.Join(program.Args, " "), func(r rune) bool { return r == ' ' || r == '/' || r == '@' })
	}
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(p.Programs, word) })
}
