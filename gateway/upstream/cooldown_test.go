package upstream_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/calciforge/calciforge/gateway/upstream"
)

func TestRestsDoubleUntilATargetServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cooldowns upstream.Cooldowns
		a, b := upstream.Target{Model: "a"}, upstream.Target{Model: "b"}
		rests := func(asked, want time.Duration) {
			t.Helper()
			began := time.Now()
			cooldowns.Failed(a, asked)
			cooldowns.Failed(a, 0)     // of the same outage
			cooldowns.Served(a, began) // from before it
			for order := []upstream.Target{b}; order[0] != a; time.Sleep(time.Second) {
				order = []upstream.Target{a, b}
				cooldowns.Order(order)
			}
			if got := time.Since(began) - time.Second; got != want {
				t.Errorf("rested %s, want %s", got, want)
			}
		}
		for _, seconds := range []time.Duration{5, 10, 20, 40, 60, 60} {
			rests(0, seconds*time.Second)
		}
		rests(7*time.Second, 7*time.Second)
		cooldowns.Served(a, time.Now())
		rests(0, 5*time.Second)
	})
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for value, want := range map[string]time.Duration{
			"7": 7 * time.Second, "": 0, "-1": 0, "NaN": 0, "soon": 0, "1e30": time.Hour,
			time.Now().Add(time.Minute).UTC().Format(http.TimeFormat): time.Minute,
		} {
			if got := upstream.RetryAfter(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("%q: got %s", value, got)
			}
		}
	})
}
