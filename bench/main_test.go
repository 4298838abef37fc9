// Package bench measures the calciforge binary from outside. docs/performance.md has the figures.
package bench

import (
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

func TestMain(m *testing.M) { daemon.Main(m) }
