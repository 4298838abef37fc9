// Package daemon runs the real calciforge binary for tests and benchmarks, in a scratch home.
package daemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	// These make `go test` see that a cached result is out of date.
	_ "github.com/calciforge/calciforge/internal/app"
	_ "github.com/calciforge/calciforge/internal/chatui"
)

var (
	buildEnv = os.Environ() // before any test changes it
	buildDir string
)

var build = sync.OnceValues(func() (path string, err error) {
	if buildDir, err = os.MkdirTemp("", "calciforge-test-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "calciforge")
	args := []string{"build", "-ldflags=-w", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-race" || setting.Key == "-tags" {
				args = append(args, setting.Key+"="+setting.Value)
			}
		}
	}
	cmd := exec.Command("go", append(args, "github.com/calciforge/calciforge/cmd/calciforge")...)
	cmd.Env = buildEnv
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building calciforge: %w\n%s", err, output)
	}
	return path, nil
})

// Binary builds calciforge once, with the test's own tags and race detection.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Main is the TestMain of a package that uses Binary.
func Main(m *testing.M) {
	m.Run()
	os.RemoveAll(buildDir)
}
