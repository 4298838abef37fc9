// Package companion joins the OpenClaw runtime to the Companion platform: CI-Server for memory,
// and the Hub for models, tools, wakes and app events. Each part is off until its variables are set.
package companion

import (
	"context"

	"github.com/calciforge/calciforge/openclaw/reconcile"
	"github.com/calciforge/calciforge/openclaw/supervisor"
)

// Steps are Companion's parts of openclaw.json. They name keys by reference, and never write one.
func Steps() []reconcile.Step { return []reconcile.Step{useMemory, hubTools, wakeHook, cloudProviders} }

// Boot takes the Hub's handout before the gateway first starts. Until ctx ends, it goes on
// waiting for a late Hub and following app events.
func Boot(ctx context.Context, s *supervisor.Supervisor) {
	env, _ := s.Env() // the reconciler reports what cannot be read
	if handout := newHandout(s.Runtime, env); handout != nil && handout.first(ctx) {
		go func() {
			if handout.late(ctx) {
				s.Restart()
			}
		}()
	}
	// Wakes go through the supervisor, which starts a stopped gateway for them.
	if events, err := newAppEvents(env, "http://"+s.Addr+"/hooks/wake", s.Log); err != nil {
		s.Log.Warn("app events are off", "reason", err)
	} else if events != nil {
		go events.run(ctx)
	}
}
