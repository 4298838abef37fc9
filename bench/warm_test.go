//go:build real

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/claude"
	"github.com/calciforge/calciforge/adapters/codex"
	"github.com/calciforge/calciforge/adapters/kimi"
	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

var realAgents = []struct {
	kind, model string
	new         adaptertest.Kind
}{
	{"codex-cli", "gpt-5.5", codex.New}, {"claude-cli", "sonnet", claude.New}, {"kimi-cli", "kimi-k2.6", kimi.New},
}

const realConfig = "[[agents]]\nid = 'agent'\nkind = %q\nmodel = %q\npersistent = %t\n"

// alternate times two ways to run a turn, each in a session that has begun, and returns their medians.
func alternate(b *testing.B, first, second func() string) (firstMS, secondMS float64) {
	var times [2][]time.Duration
	round := func() {
		for i, turn := range []func() string{first, second} {
			began := time.Now()
			adaptertest.Contains(b, turn(), "ECHO[hello]")
			times[i] = append(times[i], time.Since(began))
			time.Sleep(200 * time.Millisecond) // an agent works on after its answer, which would slow the other
		}
	}
	round()
	times = [2][]time.Duration{}
	for b.Loop() {
		round()
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	b.ReportMetric(0, "ns/op")
	return milliseconds(times[0][b.N/2]), milliseconds(times[1][b.N/2])
}

func hello(bench *adaptertest.Bench) func() string {
	return func() string { return bench.Say("", "hello") }
}

// BenchmarkWarmTurn compares a process for each turn with a warm one, against an instant model
// and at the operator's default tools level.
func BenchmarkWarmTurn(b *testing.B) {
	for _, agent := range realAgents {
		b.Run(agent.kind, func(b *testing.B) {
			oneShot := adaptertest.NewRealBench(b, fmt.Sprintf(realConfig, agent.kind, agent.model, false), agent.new).Bench
			warm := adaptertest.NewBench(b, fmt.Sprintf(realConfig, agent.kind, agent.model, true), agent.new)
			oneShotMS, warmMS := alternate(b, hello(oneShot), hello(warm))
			b.ReportMetric(oneShotMS, "one-shot-ms")
			b.ReportMetric(warmMS, "warm-ms")
			b.ReportMetric(oneShotMS/warmMS, "times-faster")
		})
	}
}

// BenchmarkWarmOverhead compares a warm turn that is driven directly with one that goes through
// the daemon: the mock channel, the store and the outbox.
func BenchmarkWarmOverhead(b *testing.B) {
	for _, agent := range realAgents {
		b.Run(agent.kind, func(b *testing.B) {
			daemon.Binary(b) // while PATH still has go
			config, mock := fmt.Sprintf(realConfig, agent.kind, agent.model, true), daemon.NewMock(b)
			direct := adaptertest.NewRealBench(b, config, agent.new)
			account := realtools.NewHome(b, direct.Model.URL)
			home := &daemon.Home{T: b, Dir: account.Dir, Env: account.Env}
			home.Configure(config + "[[identities]]\nid = 'owner'\n[[routing]]\nidentity = 'owner'\ndefault_agent = 'agent'\n" + mock.Config)
			home.Serve()
			mock.Await(b)
			directMS, routedMS := alternate(b, hello(direct.Bench), func() string {
				reply, _ := mock.Send("owner", "hello") // an error leaves no reply, which fails
				return reply
			})
			b.ReportMetric(directMS, "direct-ms")
			b.ReportMetric(routedMS-directMS, "added-ms")
		})
	}
}
