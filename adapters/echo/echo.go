// Package echo is a demo agent that repeats what it is told.
package echo

import (
	"context"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/config"
)

// Label begins every reply, so that nobody takes it for a model's.
const Label = "[echo demo] "

type agent struct{}

// New makes the agent. It has no keys of its own.
func New(config.Agent, *adapters.Host) adapters.Agent { return agent{} }

func (agent) Traits() adapters.Traits { return adapters.Traits{Timeout: time.Minute} }

func (agent) Run(_ context.Context, turn adapters.Turn, _ adapters.Events) (adapters.Result, error) {
	text := Label + turn.Prompt
	if len(turn.Files) > 0 {
		text += "\n\n" + artifacts.Describe(turn.Files)
	}
	return adapters.Result{Text: text}, nil
}

func (agent) Close() error { return nil }
