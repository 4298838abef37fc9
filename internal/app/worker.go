package app

import (
	"context"
	"io"

	agentkinds "github.com/calciforge/calciforge/adapters/all"
	"github.com/calciforge/calciforge/adapters/remote"
)

// Work runs an agent for the daemon on another machine that is at the far end of in and out.
// A config on this machine matters only for what it has to keep private.
func Work(ctx context.Context, setup Setup, in io.Reader, out io.Writer) error {
	machine := remote.Machine{Dirs: setup.Dirs, Kinds: agentkinds.Kinds, Private: []string{setup.Config}}
	if setup.Config != "" {
		if own, _ := Load(setup, io.Discard, io.Discard); own != nil { // its errors are not this agent's
			machine.Private = own.host.PrivatePaths()
		}
	}
	return machine.Serve(ctx, in, out)
}
