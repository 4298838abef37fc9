package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/textfile"
)

// The variables by which Calciforge, or the first-run page, tells the runtime what to use.
const (
	EnvToken       = "OPENCLAW_GATEWAY_TOKEN"
	EnvBridgeToken = "CALCIFORGE_BRIDGE_TOKEN"
	EnvReplyToken  = "CALCIFORGE_REPLY_TOKEN"
	EnvReplyURL    = "CALCIFORGE_REPLY_URL"
	EnvProvider    = "CALCIFORGE_PROVIDER"
	EnvModel       = "CALCIFORGE_MODEL"
	EnvModelURL    = "CALCIFORGE_MODEL_URL"
	EnvModelKey    = "CALCIFORGE_MODEL_KEY"
	EnvModelAPI    = "CALCIFORGE_MODEL_API"
	EnvModelWindow = "CALCIFORGE_MODEL_CONTEXT"
	EnvBrowser     = "CALCIFORGE_BROWSER"
)

// setByPlatform are the variables, beside all of CALCIFORGE_*, for which .env may be stale.
var setByPlatform = []string{
	EnvToken, "CI_SERVER_URL", "CI_SERVER_TOKEN", "CI_SERVER_ENABLED", "HUB_URL", "HUB_MCP_URL", "HUB_MCP_API_KEY",
	"HUB_MCP_ENABLED", "HUB_WAKE_SECRET", "CI_LLM_NUM_CTX", "CI_LLM_TIMEOUT_SECONDS",
}

// Env is a set of environment variables.
type Env map[string]string

// ParseEnv reads KEY=value lines. It allows the "export" and the quotes that people add.
func ParseEnv(text string) Env {
	env := Env{}
	for line := range strings.Lines(text) {
		if name, value, ok := parseLine(line); ok {
			env[name] = value
		}
	}
	return env
}

func parseLine(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if strings.IndexAny(value, `"'`) == 0 && strings.Contains(value[1:], value[:1]) {
		value, _, _ = strings.Cut(value[1:], value[:1])
	} else {
		value, _, _ = strings.Cut(value, " #")
		value = strings.TrimSpace(value)
	}
	return name, value, ok && name != "" && !strings.ContainsAny(name, "# \t")
}

// List returns the variables as a process takes them.
func (e Env) List() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// Expand resolves a config value that is a ${NAME} reference, as OpenClaw does.
func (e Env) Expand(value string) string {
	if name, isReference := strings.CutPrefix(value, "${"); isReference && strings.HasSuffix(name, "}") {
		return e[strings.TrimSuffix(name, "}")]
	}
	return value
}

func reference(name string) string { return "${" + name + "}" }

// EnvPath is the data directory's .env file.
func (r Runtime) EnvPath() string { return filepath.Join(r.Dir, ".env") }

func (r Runtime) readEnvFile() (string, error) {
	text, err := textfile.Read(r.EnvPath())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// ProcessEnv is the environment without .env.
func (r Runtime) ProcessEnv() Env {
	env := Env{}
	for _, entry := range r.Environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// Env merges the process's environment with .env, which wins except where the platform decides.
func (r Runtime) Env() (Env, error) {
	text, err := r.readEnvFile()
	env := ParseEnv(text)
	process := r.ProcessEnv()
	chosen, _ := FindProvider(process[EnvProvider]) // its key came with the choice
	for name, value := range process {
		if strings.HasPrefix(name, "CALCIFORGE_") || name == chosen.KeyVariable || slices.Contains(setByPlatform, name) {
			env[name] = cmp.Or(value, env[name])
		} else {
			env[name] = cmp.Or(env[name], value)
		}
	}
	return env, err
}

// EditEnv sets variables in .env, or removes those given as "". Other lines stay as they are.
func (r Runtime) EditEnv(changes Env) (changed bool, err error) {
	for name, value := range changes {
		if strings.ContainsAny(name+value, "\r\n\x00") {
			return false, fmt.Errorf("%q must be on one line", name)
		}
	}
	unlock, err := r.lock()
	if err != nil {
		return false, err
	}
	defer unlock()
	return r.editEnv(changes)
}

func (r Runtime) editEnv(changes Env) (changed bool, err error) {
	text, err := r.readEnvFile()
	if err != nil {
		return false, err
	}
	current, changes := ParseEnv(text), maps.Clone(changes)
	maps.DeleteFunc(changes, func(name, value string) bool { return current[name] == value })
	if len(changes) == 0 {
		return false, nil
	}
	var edited strings.Builder
	for line := range strings.Lines(text) {
		name, _, isVariable := parseLine(line)
		if _, changing := changes[name]; !isVariable || !changing {
			edited.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if value := changes[name]; strings.Contains(value, "#") { // bare, it would begin a comment
			fmt.Fprintf(&edited, "%s='%s'\n", name, value)
		} else if value != "" {
			fmt.Fprintf(&edited, "%s=%s\n", name, value)
		}
	}
	return true, writeFile(r.EnvPath(), []byte(edited.String()))
}
