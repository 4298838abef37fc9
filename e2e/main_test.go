// Package e2e tests the calciforge binary from outside, as people use it.
package e2e

import (
	"flag"
	"runtime"
	"strconv"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0))))
	daemon.Main(m)
}
