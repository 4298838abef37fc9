package acpx

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// profile is what we know of the agent behind acpx. The zero value is an unknown agent.
type profile struct {
	vendor local.Vendor
	// Claude and Codex start in a mode that writes without asking. These leave it.
	askingMode, askingVariable string
}

func profileOf(name string) profile {
	switch maker, _, _ := strings.Cut(filepath.Base(name), "-"); maker {
	case "claude":
		return profile{vendor: local.Claude, askingMode: "default"}
	case "codex":
		return profile{vendor: local.Codex, askingVariable: "INITIAL_AGENT_MODE=read-only"}
	case "kimi":
		return profile{vendor: local.Kimi}
	default:
		return profile{}
	}
}

// permissions says how acpx answers requests. It cannot pass one on, so "ask" is "read-only".
// It approves a read of any path, so it may do that only where our own files are hidden.
func permissions(tools config.Tools, confined bool) []string {
	switch {
	case tools == config.ToolsFull:
		return []string{"--approve-all"}
	case tools != config.ToolsNone && confined:
		return []string{"--approve-reads", "--non-interactive-permissions", "deny", "--no-terminal"}
	default:
		return []string{"--deny-all", "--no-fs", "--no-terminal"}
	}
}

// restrict confines acpx and its agent below "full", if we know where that agent must write.
func (a *agent) restrict(spec *process.Spec, turn adapters.Turn) error {
	if turn.Tools == config.ToolsFull || a.profile.vendor.Command == "" {
		return nil
	}
	if a.profile.askingVariable != "" {
		spec.Env = append(spec.Env, a.profile.askingVariable)
	}
	turn.Tools = config.ToolsReadOnly
	if spec.Confine = a.program.Confinement(turn, *spec); spec.Confine == nil {
		return nil
	}
	home := local.Getenv(*spec, "HOME")
	sum := sha256.Sum256([]byte(home))
	// acpx's records, its sockets, and the cache from which it runs agents.
	for _, dir := range []string{".acpx/sessions", ".acpx/queues", fmt.Sprintf("/tmp/acpx-%x", sum[:5]), ".npm"} {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(home, dir)
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		spec.Confine.Write = append(spec.Confine.Write, dir)
	}
	return nil
}
