package daemon

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running calciforge.
type Process struct {
	Stdout, Stderr Output

	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}
}

// Result is how a process ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Output is what a process has written so far.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Start starts calciforge with stdin as its input.
func (h *Home) Start(stdin string, args ...string) *Process {
	h.T.Helper()
	cmd := h.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return h.StartCommand(cmd)
}

// StartCommand starts a command from Command. When the test ends, the process gets SIGTERM;
// a data race or a panic in it fails the test.
func (h *Home) StartCommand(cmd *exec.Cmd) *Process {
	h.T.Helper()
	p := &Process{t: h.T, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	if err := cmd.Start(); err != nil {
		h.T.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the status is in cmd.ProcessState
	}()
	h.T.Cleanup(func() {
		log := p.Stop().Stderr
		if strings.Contains(log, "WARNING: DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			h.T.Error("calciforge raced or panicked")
		}
		if h.T.Failed() {
			h.T.Logf("calciforge %q wrote:\n%s", cmd.Args[1:], log)
		}
	})
	return p
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the process to end. One that hangs is made to print its stacks.
func (p *Process) Wait() Result {
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Errorf("calciforge %q did not end", p.cmd.Args[1:])
		p.Signal(syscall.SIGQUIT)
		<-p.ended
	}
	return Result{Stdout: p.Stdout.String(), Stderr: p.Stderr.String(), Status: p.cmd.ProcessState.ExitCode()}
}

// Stop ends the process with SIGTERM.
func (p *Process) Stop() Result {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// AwaitLog waits until the process has written text to stderr.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, text+" in the log", func() bool {
		select {
		case <-p.ended:
			if !strings.Contains(p.Stderr.String(), text) {
				p.t.Fatalf("calciforge ended without writing %q", text)
			}
		default:
		}
		return strings.Contains(p.Stderr.String(), text)
	})
}
