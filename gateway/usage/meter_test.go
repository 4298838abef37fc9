package usage_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/gateway/wire"
)

var quiet = slog.New(slog.DiscardHandler)

func attempt(model string, began time.Time) usage.Attempt {
	return usage.Attempt{Key: usage.Key{Caller: "guest", Model: model}, Tokens: wire.Tokens{Input: 3}, Began: began}
}

func sum(t *testing.T, dir string, since time.Time) (rows int, total usage.Counts) {
	report, err := usage.Read(t.Context(), dir, since)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range report {
		total = total.Plus(row.Counts)
	}
	return len(report), total
}

func TestUsageAddsUpAcrossRunsAndDays(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	for _, began := range []time.Time{now.AddDate(0, 0, -3), now, now} {
		meter := usage.NewMeter(dir, quiet)
		meter.Record(attempt("a", began))
		if err := meter.Close(); err != nil {
			t.Fatal(err)
		}
	}
	for since, want := range map[time.Time]int64{{}: 3, now: 2} {
		if rows, total := sum(t, dir, since); rows != 1 || total.Requests != want || total.Input != 3*want {
			t.Errorf("since %s: %d rows, %+v", since, rows, total)
		}
	}
}

func TestCountsOutliveAFailedWriteAndEndlessNames(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	_ = os.WriteFile(dir, nil, 0o600)
	meter := usage.NewMeter(dir, quiet)
	for i := range 2500 {
		meter.Record(attempt(strconv.Itoa(i), time.Now()))
	}
	if meter.Close() == nil {
		t.Error("no error with a file in the directory's place")
	}
	os.Remove(dir)
	meter.Close()
	if rows, total := sum(t, dir, time.Time{}); rows != 2001 || total.Requests != 2500 {
		t.Errorf("%d rows, %+v", rows, total)
	}
}

func TestTheTableTotalsAndMarksEstimates(t *testing.T) {
	var out strings.Builder
	_ = usage.WriteTable(&out, []usage.Row{
		{Key: usage.Key{Caller: "guest", Model: "a", Provider: "p"}, Counts: usage.Counts{Requests: 2, Failed: 1, Input: 10, Cached: 4, Output: 5}},
		{Key: usage.Key{Caller: "owner", Model: "b", Provider: "p"}, Counts: usage.Counts{Requests: 1, Estimated: 1, Input: 7, Output: 3}},
	}, time.Now())
	const want = "guest a p 2 1 10 4 5 owner b p 1 0 ~7 0 ~3 total 3 1 ~17 4 ~8 ~ includes estimates"
	if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("got\n%s", &out)
	}
}
