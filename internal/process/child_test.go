package process_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/process"
)

func shell(script string) process.Spec {
	return process.Spec{Command: "sh", Args: []string{"-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func start(t testing.TB, spec process.Spec) *process.Child {
	t.Helper()
	child, err := process.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(child.Close)
	return child
}

func readPID(t *testing.T, from io.Reader) int {
	t.Helper()
	line, _ := bufio.NewReader(from).ReadString('\n')
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until " + what)
		}
	}
}

// escapee prints the id of an orphan in a session of its own.
func escapee(t *testing.T, setup string) string {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("orphans are adopted on Linux only")
	}
	return `(setsid sh -c '` + setup + ` echo $$; exec sleep 600' &);`
}

func TestChildGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("BOT_TOKEN", "private")
	spec := shell(`echo "$BOT_TOKEN/$A"; echo oops >&2; exit 3`)
	spec.Env = append(spec.Env, "A=1", "A=2")
	child := start(t, spec)
	text, _ := io.ReadAll(child.Stdout)
	if code := child.Wait(); string(text) != "/2\n" || code != 3 || child.Stderr() != "oops" {
		t.Errorf("got %q, code %d, stderr %q", text, code, child.Stderr())
	}
}

func TestMissingProgramIsToldFromMissingDirectory(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(script, []byte("#!/no/such/interpreter\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"no-such-program", "/no/such/program", script} {
		if _, err := process.Start(process.Spec{Command: command}); !errors.Is(err, process.ErrNotInstalled) {
			t.Errorf("%s: %v", command, err)
		}
	}
	spec := shell("true")
	spec.Dir = "/no/such/directory"
	if _, err := process.Start(spec); err == nil || errors.Is(err, process.ErrNotInstalled) {
		t.Errorf("missing directory: %v", err)
	}
}

func TestStopKillsAnOrphanThatIgnoresTerm(t *testing.T) {
	t.Parallel()
	child := start(t, shell(escapee(t, `trap "" TERM;`)+"sleep 600"))
	orphan := readPID(t, child.Stdout)
	child.Stop()
	if code := child.Wait(); code != 128+int(syscall.SIGTERM) || alive(orphan) {
		t.Errorf("code %d, orphan alive: %v", code, alive(orphan))
	}
}

func TestExitEndsWhatTheProgramLeftBehind(t *testing.T) {
	child := start(t, shell(escapee(t, "")+"read x; exit 0"))
	orphan := readPID(t, child.Stdout)
	child.Stdin.Close()
	if code := child.Wait(); code != 0 || alive(orphan) {
		t.Errorf("code %d, orphan alive: %v", code, alive(orphan))
	}
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	if script := os.Getenv("PARENT_RUNS"); script != "" {
		_, _ = io.Copy(os.Stdout, start(t, shell(script)).Stdout)
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "PARENT_RUNS="+escapee(t, "")+"sleep 600")
	stdout, _ := parent.StdoutPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	orphan := readPID(t, stdout)
	_ = parent.Process.Kill()
	_ = parent.Wait()
	eventually(t, "the orphan is gone", func() bool { return !alive(orphan) })
}

func TestConfinement(t *testing.T) {
	if !process.CanConfine() {
		t.Skip("this system has no Landlock")
	}
	root := t.TempDir()
	if code := start(t, shell("cd "+root+` && mkdir -p all/own all/other open &&
		for f in all/own/f all/other/f open/f open/token; do echo x >$f; done && ln -s open/token link && ln -s ../other all/own/peek`)).Wait(); code != 0 {
		t.Fatal("setting up")
	}
	for script, allowed := range map[string]bool{
		"cat f && ls && echo y >new && mkdir d && mv new d/": true,
		"cat ../../open/f >/dev/null":                        true,
		`echo y >"$TMPDIR/f"`:                                true,
		"cat ../other/f":                                     false,
		"cat peek/f":                                         false,
		"ls ..":                                              false,
		"cat ../../open/token":                               false,
		"ln ../../open/token mine":                           false,
		"echo y >>../../open/f":                              false,
		"rm ../../open/f":                                    false,
		fmt.Sprintf("cat /proc/%d/environ", os.Getpid()):     false,
	} {
		spec := shell(script)
		spec.Dir = root + "/all/own"
		spec.Confine = &process.Confinement{
			Hide: []string{root + "/all", root + "/link"}, Write: []string{spec.Dir},
			TempIn: root + "/all/tmp", TempVariables: []string{"TMPDIR"},
		}
		if code := start(t, spec).Wait(); (code == 0) != allowed {
			t.Errorf("%s: exit code %d", script, code)
		}
	}
	if left, _ := os.ReadDir(root + "/all/tmp"); len(left) > 0 {
		t.Errorf("temp directories were left: %v", left)
	}
}

func BenchmarkStart(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			_ = exec.Command("sh", "-c", "true").Run()
		}
	})
	b.Run("kept", func(b *testing.B) {
		for b.Loop() {
			child := start(b, shell("true"))
			child.Wait()
			child.Close()
		}
	})
}
