package local

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
)

// Confinement returns the rules for running spec at the turn's tools level, or nil unless
// CanConfine. They hide our private paths and other vendors' state, and give back the turn's
// workspace and directory. The program may write its own state and a private temp directory;
// at "full" also the workspace, /tmp and all of the directory; at "ask" anything that is not hidden.
//
// The vendor's own state holds other identities' conversations. Keep the model's tools out of
// it with the vendor's rules, or add to Hide.
func (p *Program) Confinement(turn adapters.Turn, spec process.Spec) *process.Confinement {
	if !p.CanConfine {
		return nil
	}
	own := p.Vendor.State(spec)
	if len(own) > 0 {
		_ = os.MkdirAll(own[0], 0o700) // it could not make this itself; if we cannot, it says so
	}
	rules := &process.Confinement{
		Hide: p.Hidden(spec), Write: own,
		TempIn: filepath.Join(p.Host.Dirs.Workspaces(), ".tmp"), TempVariables: []string{"TMPDIR"},
	}
	if p.Vendor.TempVariable != "" {
		rules.TempVariables = append(rules.TempVariables, p.Vendor.TempVariable)
	}
	places := slices.DeleteFunc([]string{turn.Workspace, turn.Dir}, func(path string) bool { return path == "" })
	switch turn.Tools {
	case config.ToolsFull:
		rules.Write = slices.Concat(own, places, []string{"/tmp", "/dev/shm"})
		rules.Whole = turn.Dir // or a project that holds our config could take no new file
	case config.ToolsAsk:
		rules.Write = slices.Concat(own, places, []string{"/"})
	default:
		rules.Read = places
		if home := Getenv(spec, "HOME"); home != "" { // these keys open other machines, ours among them
			rules.Hide = append(rules.Hide, filepath.Join(home, ".ssh"), filepath.Join(home, ".gnupg"))
		}
	}
	return rules
}

// Hidden lists our private paths, and the state of every vendor but the program's own.
func (p *Program) Hidden(spec process.Spec) []string {
	hidden := p.Host.PrivatePaths()
	ours := process.Spec{Env: os.Environ()}
	for _, vendor := range vendors {
		hidden = slices.Concat(hidden, vendor.State(spec), vendor.State(ours))
	}
	own := p.Vendor.State(spec)
	slices.Sort(hidden)
	return slices.DeleteFunc(slices.Compact(hidden), func(path string) bool { return path == "" || slices.Contains(own, path) })
}

// State lists where a program started from spec keeps its things, its main directory first.
func (v Vendor) State(spec process.Spec) (paths []string) {
	if dir := Getenv(spec, v.HomeVariable); dir != "" {
		return []string{filepath.Clean(dir)}
	}
	if home := Getenv(spec, "HOME"); home != "" && v.Home != "" {
		for _, name := range append([]string{v.Home}, v.Files...) {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return paths
}
