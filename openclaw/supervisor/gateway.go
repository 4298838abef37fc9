package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/calciforge/calciforge/internal/listen"
)

const (
	stopGrace     = 20 * time.Second
	doctorTimeout = 5 * time.Minute
	outputKept    = 2 << 10
)

// keep is the only goroutine that starts and stops the gateway, so there is never a second one.
func (s *Supervisor) keep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		s.update(func(now *state) { now.launched, now.starting, now.restart = true, true, false })
		end, err := s.runGateway(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			end.problem = strings.TrimSpace(err.Error() + "\n" + end.problem)
			s.Log.Error("the gateway is down until the next request", "error", err)
		}
		s.update(func(now *state) {
			now.ended(end, time.Now())
			select { // requests made before the exit do not count as the next one
			case <-s.wake:
			default:
			}
			if now.restart {
				s.signal()
			}
		})
	}
}

// runGateway returns when the gateway has ended, with an error unless that was clean.
func (s *Supervisor) runGateway(ctx context.Context) (exit, error) {
	if err := s.prepare(ctx); err != nil {
		return exit{}, err
	}
	// Whatever else held the port would be sent the token.
	probe, err := listen.Open(s.gatewayAddr(), false, "")
	if err != nil {
		return exit{}, fmt.Errorf("the gateway's port is not free: %w", err)
	}
	_ = probe.Close()

	running, stop := context.WithCancel(ctx)
	defer stop()
	var output tail
	command := s.openclaw(running, "gateway", "run", "--port", strconv.Itoa(s.GatewayPort))
	command.Stdout = io.MultiWriter(&output, os.Stdout)
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return exit{}, fmt.Errorf("starting OpenClaw: %w", err)
	}
	pidFile := filepath.Join(s.Dir, "gateway.pid") // for the image's systemctl
	_ = os.WriteFile(pidFile, []byte(strconv.Itoa(command.Process.Pid)), 0o600)
	defer os.Remove(pidFile)
	s.update(func(now *state) { now.starting, now.spawned = false, time.Now() })
	debug.FreeOSMemory() // an idle proxy makes too little garbage for the start's to be collected

	exited := make(chan struct{})
	go func() {
		_ = wait(command) // its status is read below
		close(exited)
	}()
	for {
		select {
		case <-s.wake:
			if s.snapshot().restart {
				stop()
			}
		case <-exited:
			return exitOf(command.ProcessState, running.Err() != nil, output.String())
		}
	}
}

func exitOf(process *os.ProcessState, askedFor bool, output string) (exit, error) {
	status, _ := process.Sys().(syscall.WaitStatus)
	end, clean := exit{code: new(process.ExitCode())}, process.Success()
	if status.Signaled() {
		end, clean = exit{signal: new(unix.SignalName(status.Signal()))}, status.Signal() == syscall.SIGTERM || status.Signal() == syscall.SIGINT
	}
	if clean || askedFor {
		return end, nil
	}
	end.problem = output
	return end, fmt.Errorf("OpenClaw ended with %s", process)
}

// prepare writes the config before doctor sees it, since doctor would make one with no models.
func (s *Supervisor) prepare(ctx context.Context) error {
	_, missing := os.Stat(s.ConfigPath())
	if _, err := s.Runtime.Run(ctx); err != nil {
		return fmt.Errorf("preparing openclaw.json: %w", err)
	}
	version, err := s.openclaw(ctx, "--version").Output()
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("OpenClaw is not installed (npm install -g openclaw): %w", err)
	}
	// Doctor takes as long as a start, and has work only after a failure or on another version's data.
	marker := filepath.Join(s.Dir, "calciforge-openclaw-version")
	known, _ := os.ReadFile(marker)
	if s.snapshot().failed > 0 || missing == nil && !bytes.Equal(known, version) {
		s.doctor(ctx)
		if _, err := s.Runtime.Run(ctx); err != nil {
			return fmt.Errorf("preparing openclaw.json: %w", err)
		}
	}
	if !bytes.Equal(known, version) {
		if err := os.WriteFile(marker, version, 0o600); err != nil {
			return err
		}
	}
	s.logQuarantined()
	return s.loadAccess()
}

func (s *Supervisor) doctor(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	command := s.openclaw(ctx, "doctor", "--repair", "--yes", "--non-interactive")
	command.Stdout, command.Stderr = os.Stdout, os.Stdout
	err := command.Start()
	if err == nil {
		err = wait(command)
	}
	if err != nil {
		s.Log.Warn("openclaw doctor failed; starting all the same", "error", err)
	}
}

// openclaw prepares a command that gets SIGTERM when ctx ends, and stopGrace to act on it.
func (s *Supervisor) openclaw(ctx context.Context, args ...string) *exec.Cmd {
	env, _ := s.Env() // the reconciler has just read it
	env["OPENCLAW_STATE_DIR"] = s.Dir
	for _, name := range []string{"OPENCLAW_NO_RESPAWN", "OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "DO_NOT_TRACK"} {
		env[name] = "1"
	}
	delete(env, "APP_SEED")
	maps.Copy(env, s.egress)
	command := exec.CommandContext(ctx, s.Command, args...)
	command.Env, command.Dir, command.SysProcAttr = env.List(), s.Dir, childAttributes()
	command.WaitDelay = time.Second // for output that a descendant holds open
	command.Cancel = func() error {
		_ = command.Process.Signal(syscall.SIGTERM)
		for deadline := time.Now().Add(stopGrace); time.Now().Before(deadline) && command.Process.Signal(syscall.Signal(0)) == nil; {
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	}
	return command
}

// wait also ends what the command left in its process group.
func wait(command *exec.Cmd) error {
	err := command.Wait()
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	return err
}

// logQuarantined names the configs that OpenClaw has set aside, which it does in silence.
func (s *Supervisor) logQuarantined() {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "openclaw.json.clobbered.") && !s.quarantined[name] {
			s.quarantined[name] = true
			s.Log.Warn("OpenClaw has set a config aside, and gone back to an older one", "file", filepath.Join(s.Dir, name))
		}
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-outputKept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}
