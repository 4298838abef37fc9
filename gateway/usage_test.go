package gateway_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func (s *served) awaitUsage(want ...usage.Row) {
	s.t.Helper()
	var rows []usage.Row
	defer func() { s.t.Logf("usage: %+v", rows) }()
	check.Eventually(s.t, "usage is stored", func() bool {
		rows, _ = usage.Read(s.t.Context(), s.state, time.Time{})
		return slices.Equal(rows, want)
	})
}

func TestUsageIsStoredByCallerAndModelWithoutBodies(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, script{"a": says(500, ""), "quiet": streams(wholeStream)}).config()+"api_key = \"main-key\"\n"+guest+cascade)
	routed := prometheus.NewCounter(prometheus.CounterOpts{Name: "routed_total"})
	s.Register(routed)
	s.ask("both", bearer("guest-key")...)
	s.ask("b", bearer("guest-key")...)
	s.ask("quiet", bearer("main-key")...)
	s.ask("b")
	s.awaitUsage(
		usage.Row{Key: usage.Key{Caller: "anonymous", Model: "quiet", Provider: "default"}, Counts: usage.Counts{Requests: 1, Estimated: 1, Input: 25, Output: 2}},
		usage.Row{Key: usage.Key{Caller: "guest", Model: "a", Provider: "default"}, Counts: usage.Counts{Requests: 1, Failed: 1}},
		usage.Row{Key: usage.Key{Caller: "guest", Model: "b", Provider: "default"}, Counts: usage.Counts{Requests: 2, Input: 14, Output: 6}},
	)
	s.call("/metrics", "", bearer("main-key")...).has(200, "routed_total 0", `calciforge_gateway_errors_total{code="unauthorized"} 1`,
		`calciforge_gateway_tokens_total{caller="guest",kind="input",model="b",provider="default"} 14`,
		`calciforge_gateway_requests_total{caller="guest",model="a",outcome="failed",provider="default"} 1`)
	files, _ := filepath.Glob(filepath.Join(s.state, "*"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		check.Lacks(t, string(data), "hello there", "guest-key")
	}
}
