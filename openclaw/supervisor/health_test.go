package supervisor

import (
	"testing"
	"time"
)

func TestAMinuteOfRunningForgivesFailedStarts(t *testing.T) {
	began := time.Now()
	later := began.Add(stableAfter)
	now := state{launched: true, failed: 5, spawned: began}
	if early, late := now.name(later.Add(-time.Second)), now.name(later); early != "failing" || late != "running" {
		t.Errorf("got %s, then %s", early, late)
	}
	if now.ended(exit{problem: "crash"}, later); now.failed != 1 || now.name(later) != "stopped" {
		t.Errorf("after a late crash: %+v", now)
	}
	if now.starting = true; now.name(later) != "starting" {
		t.Errorf("got %s", now.name(later))
	}
}
