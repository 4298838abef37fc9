// Package process starts agents' programs, confines them, ends them with all their
// descendants, and bounds how many run at once.
package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Grace is how long a program has between SIGTERM and SIGKILL.
const Grace = 2 * time.Second

const stderrKept = 16 << 10

// ErrNotInstalled means that a Spec's command is missing or cannot be executed.
var ErrNotInstalled = errors.New("the program cannot be run")

// Spec describes a program to run. It is plain data, so it can be run elsewhere too.
type Spec struct {
	Command string // a path, or a name on Env's PATH
	Args    []string
	Env     []string // the whole environment; the last value of a name wins
	Dir     string
	Confine *Confinement // nil runs it with all our rights

	// Terminal, if set, is the controlling terminal, and takes the place of all three pipes.
	Terminal *os.File `json:"-"`
}

// Child is a running program. Whoever starts one calls Close.
type Child struct {
	Stdin  io.WriteCloser
	Stdout io.Reader // ends once the program and all its descendants have
	PID    int

	lifeline *os.File // the keeper ends everything when this closes, however we end
	pipes    []*os.File
	stderr   tail
	done     chan struct{}
	code     int
}

var hideSelf = sync.OnceFunc(forbidInspection)

// Start runs a program outside any Pool.
func Start(spec Spec) (*Child, error) {
	hideSelf()
	self, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	child := &Child{done: make(chan struct{})}
	keeper := &exec.Cmd{
		Path: self, Args: []string{keeperName}, Env: []string{"GOMAXPROCS=1"},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // a signal to our group must spare it
		WaitDelay:   Grace,
	}
	reports, err := child.startKeeper(keeper, spec.Terminal)
	if err != nil {
		closeAll(child.pipes)
		return nil, fmt.Errorf("starting %s: %w", spec.Command, err)
	}
	var report startReport
	if err = json.NewEncoder(child.lifeline).Encode(order{spec, spec.Terminal != nil}); err == nil {
		err = json.NewDecoder(reports).Decode(&report)
	}
	child.PID = report.PID
	go child.wait(keeper)
	switch {
	case report.NotInstalled:
		err = fmt.Errorf("%w: %s", ErrNotInstalled, report.Error)
	case report.Error != "":
		err = errors.New(report.Error)
	}
	if err != nil {
		child.Close()
		return nil, fmt.Errorf("starting %s: %w", spec.Command, err)
	}
	return child, nil
}

func (c *Child) startKeeper(keeper *exec.Cmd, terminal *os.File) (reports *os.File, err error) {
	var theirs []*os.File
	defer func() { closeAll(theirs) }()
	pipe := func(weWrite bool) (our, their *os.File) {
		our, their, pipeErr := os.Pipe()
		if weWrite {
			our, their = their, our
		}
		c.pipes, theirs, err = append(c.pipes, our), append(theirs, their), errors.Join(err, pipeErr)
		return our, their
	}
	keeper.ExtraFiles = make([]*os.File, 2)
	c.lifeline, keeper.ExtraFiles[0] = pipe(true)
	reports, keeper.ExtraFiles[1] = pipe(false)
	if terminal != nil {
		keeper.Stdin, keeper.Stdout, keeper.Stderr = terminal, terminal, terminal
	} else {
		c.Stdin, keeper.Stdin = pipe(true)
		c.Stdout, keeper.Stdout = pipe(false)
		keeper.Stderr = &c.stderr
	}
	if err != nil {
		return nil, err
	}
	return reports, keeper.Start()
}

func (c *Child) wait(keeper *exec.Cmd) {
	_ = keeper.Wait() // the status says it all
	status := keeper.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() && c.PID != 0 {
		_ = syscall.Kill(-c.PID, syscall.SIGKILL) // someone killed the keeper itself
	}
	c.code = exitCode(status)
	close(c.done)
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Stop sends SIGTERM to the program and its descendants, and SIGKILL after Grace. It does not wait.
func (c *Child) Stop() { _ = c.lifeline.Close() }

// Done is closed once the program and all its descendants have ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait waits for Done, and returns the exit code, or 128 plus the signal that ended the program.
func (c *Child) Wait() int {
	<-c.done
	return c.code
}

// Close stops the program, waits for it, and drops any output that is still unread.
func (c *Child) Close() {
	c.Stop()
	<-c.done
	closeAll(c.pipes)
}

// Stderr returns the end of what the program has written there so far.
func (c *Child) Stderr() string { return c.stderr.String() }

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// tail keeps the last stderrKept bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if extra := len(t.text) - stderrKept; extra > 0 {
		t.text = t.text[:copy(t.text, t.text[extra:])]
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(strings.TrimSpace(string(t.text)), "")
}
