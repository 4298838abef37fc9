// Package all lists every kind of agent.
package all

import (
	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/acp"
	"github.com/calciforge/calciforge/adapters/acpx"
	"github.com/calciforge/calciforge/adapters/claude"
	"github.com/calciforge/calciforge/adapters/codex"
	"github.com/calciforge/calciforge/adapters/command"
	"github.com/calciforge/calciforge/adapters/container"
	"github.com/calciforge/calciforge/adapters/echo"
	"github.com/calciforge/calciforge/adapters/kimi"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/adapters/openai"
	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/adapters/remote"
)

// Kinds returns the factories by kind. They share one process pool, which closeAll ends.
// Nothing is started until an agent is used.
func Kinds(host *adapters.Host) (kinds map[string]adapters.Factory, closeAll func()) {
	runtime := local.NewRuntime(host)
	kinds = map[string]adapters.Factory{}
	kinds["echo"] = echo.New
	kinds["acpx"] = acpx.New(runtime)
	kinds["cli"] = command.New(runtime)
	kinds["exec"] = command.New(runtime)
	kinds["artifact-cli"] = command.NewArtifact(runtime)
	kinds["openai-compat"] = openai.New
	kinds[openclaw.Kind] = openclaw.New
	kinds[container.Kind] = container.New
	kinds["codex-cli"] = codex.New(runtime)
	kinds["claude-cli"] = claude.New(runtime)
	kinds["acp"] = acp.New(runtime, claude.ACP, codex.ACP, kimi.ACP)
	kinds["kimi-cli"] = kimi.New(runtime)

	for name, factory := range kinds {
		kinds[name] = remote.Wrap(factory)
	}
	return kinds, runtime.Pool.Close
}
