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
)

// BenchmarkWarmTurn times a turn of each real agent with a process of its own and with a warm
// one, alternately, against an instant model and at the operator's default tools level.
//
//	.ci/test-real ./bench -run '^$' -bench WarmTurn -benchtime 15x
func BenchmarkWarmTurn(b *testing.B) {
	for _, agent := range []struct {
		kind, model string
		new         adaptertest.Kind
	}{
		{"codex-cli", "gpt-5.5", codex.New}, {"claude-cli", "sonnet", claude.New}, {"kimi-cli", "kimi-k2.6", kimi.New},
	} {
		b.Run(agent.kind, func(b *testing.B) {
			config := fmt.Sprintf("[[agents]]\nid = \"agent\"\nkind = %q\nmodel = %q\n", agent.kind, agent.model)
			oneShot := adaptertest.NewRealBench(b, config, agent.new).Bench
			warm := adaptertest.NewBench(b, config+"persistent = true\n", agent.new)
			timeTurn := func(bench *adaptertest.Bench) float64 {
				start := time.Now()
				adaptertest.Contains(b, bench.Say("", "hello"), "ECHO[hello]")
				return time.Since(start).Seconds() * 1000
			}
			timeTurn(oneShot) // each timed turn continues a session
			timeTurn(warm)
			var oneShotTimes, warmTimes []float64
			for b.Loop() {
				oneShotTimes, warmTimes = append(oneShotTimes, timeTurn(oneShot)), append(warmTimes, timeTurn(warm))
			}
			slices.Sort(oneShotTimes)
			slices.Sort(warmTimes)
			middle := len(warmTimes) / 2
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(oneShotTimes[middle], "one-shot-ms")
			b.ReportMetric(warmTimes[middle], "warm-ms")
			b.ReportMetric(oneShotTimes[middle]/warmTimes[middle], "times-faster")
		})
	}
}
