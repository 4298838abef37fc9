// Package e2e tests the calciforge binary from outside, as people use it.
package e2e

import (
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
)

func TestMain(m *testing.M) { daemon.Main(m) }
