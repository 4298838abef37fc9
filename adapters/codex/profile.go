package codex

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

// addProfile confines the tools with a permission profile. --sandbox would override it, and
// lets commands read every file.
func (a *agent) addProfile(settings object, spec process.Spec, turn adapters.Turn, writable bool) {
	own := local.Codex.State(spec)
	var helpers []string
	for _, home := range own {
		helpers = append(helpers, filepath.Join(home, "tmp"), filepath.Join(home, "packages"), filepath.Join(home, "skills"))
	}
	places := existing(turn.Workspace, turn.Dir)
	denied := existing(slices.Concat(a.Hidden(spec), own, []string{"/etc/calciforge"})...)

	paths := object{}
	set := func(access string, list []string) {
		for _, path := range list {
			paths[path] = access
		}
	}
	profile := object{"filesystem": paths}
	if writable {
		profile["extends"] = ":workspace"
		set("read", existing(helpers...))
		set("write", places)
	} else {
		paths[":minimal"] = "read" // the system's programs and libraries
		readable := append(existing(append(helpers, installation(spec))...), places...)
		set("read", readable)
		denied = denyAround(denied, readable)
	}
	set("deny", outermost(denied))
	settings["default_permissions"], settings["permissions.calciforge"] = "calciforge", profile
}

// existing returns the real paths of those that exist.
func existing(paths ...string) (found []string) {
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(resolved) {
			found = append(found, resolved)
		}
	}
	return found
}

func isBelow(path, dir string) bool {
	return path != dir && strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func isBelowAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isBelow(path, dir) })
}

// outermost drops each path inside another, since the sandbox cannot mount one denial in another.
func outermost(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return isBelowAny(path, paths) })
}

// denyAround works around the sandbox's failure to reopen a path for reading inside a denied
// directory. Such a directory is left out if nothing shows it, and else denied entry by entry.
func denyAround(denied, readable []string) (rules []string) {
	shown := append([]string{"/etc", "/usr"}, readable...)
	for _, path := range denied {
		switch {
		case !slices.ContainsFunc(readable, func(inner string) bool { return isBelow(inner, path) }):
			rules = append(rules, path)
		case isBelowAny(path, shown) || slices.Contains(readable, path):
			entries, _ := os.ReadDir(path)
			var inside []string
			for _, entry := range entries {
				if inner := filepath.Join(path, entry.Name()); !slices.Contains(readable, inner) && entry.Type()&os.ModeSymlink == 0 {
					inside = append(inside, inner)
				}
			}
			rules = append(rules, denyAround(inside, readable)...)
		}
	}
	return rules
}

// installation is where Codex's own program is, which starts each command inside the sandbox.
func installation(spec process.Spec) string {
	path := spec.Command
	if !filepath.IsAbs(path) {
		for _, dir := range filepath.SplitList(local.Getenv(spec, "PATH")) {
			if found, err := exec.LookPath(filepath.Join(dir, path)); err == nil {
				path = found
				break
			}
		}
	}
	path, _ = filepath.EvalSymlinks(path)
	if prefix, _, packaged := strings.Cut(path, "/node_modules/"); packaged {
		return prefix + "/node_modules"
	}
	return path
}
