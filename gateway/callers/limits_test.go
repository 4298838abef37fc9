package callers

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTokensAreReservedThenSettledAndComeBackEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := &Caller{tokens: newBucket(600)}
		waits := func(estimate int, want time.Duration) {
			t.Helper()
			var got time.Duration
			if err := caller.AdmitTokens(estimate); err != nil {
				got = err.RetryAfter.Round(time.Second)
			}
			if got != want {
				t.Errorf("%d tokens wait %s, want %s", estimate, got, want)
			}
		}
		waits(400, 0)
		waits(400, 20*time.Second)
		caller.Settle(400, 0)
		waits(400, 0)
		caller.Settle(400, 1200)
		waits(10, 61*time.Second)
		time.Sleep(time.Hour)
		waits(600, 0)
		waits(10, time.Second)
	})
}
