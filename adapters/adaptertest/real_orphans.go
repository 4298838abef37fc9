//go:build real

package adaptertest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/process"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

const (
	longCommand    = "RUN{timeout 900 sleep 899} SLOW{600}"
	parentVariable = "CALCIFORGE_TEST_AS_PARENT"
)

// orphaned runs this same test again in a process of its own, and kills that during a command.
func (r Real) orphaned(t *testing.T) {
	if os.Getenv(parentVariable) != "" {
		b := NewBench(t, r.config(), r.Kind)
		b.Answer(b.TurnWith(config.ToolsFull, "owner", "", longCommand), &Recorder{Decide: Allow})
		return
	}
	home := realtools.NewHome(t, fakemodel.Start(t).URL)
	if r.OverSSH {
		serveHome(t, &home)
	}
	others := process.Descendants()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
	parent.Env = slices.Concat(home.Env, []string{parentVariable + "=1", "TMPDIR=" + t.TempDir()})
	parent.Stdout, parent.Stderr = os.Stderr, os.Stderr
	Must(t, parent.Start())
	awaitLongCommand(t)
	family := slices.DeleteFunc(process.Descendants(), func(pid int) bool { return slices.Contains(others, pid) })
	Must(t, parent.Process.Kill())
	_ = parent.Wait() // it was killed
	Eventually(t, "every descendant has ended", func() bool { return !slices.ContainsFunc(family, isAlive) })
}

// awaitLongCommand returns its process id.
func awaitLongCommand(t *testing.T) (found int) {
	t.Helper()
	Eventually(t, "the command runs", func() bool {
		for _, pid := range process.Descendants() {
			if commandLine(pid) == "sleep\x00899\x00" {
				found = pid
			}
		}
		return found != 0
	})
	return found
}

func commandLine(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return string(text)
}

// isAlive is false for a zombie too, which has no command line.
func isAlive(pid int) bool { return commandLine(pid) != "" }
