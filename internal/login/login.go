// Package login runs a vendor's login command as an agent would be run, so that the
// credentials land where that agent looks for them.
package login

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

// desktopVariables let a login draw on the terminal and open a browser. Agents never get them.
var desktopVariables = []string{"TERM", "COLORTERM", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SSH_CONNECTION"}

// Run runs the agent's login on a new terminal, with args added to the vendor's own, and
// returns its exit status. A pipe or file on stdin reaches it as such, since a login that
// reads a key from there refuses a terminal.
func Run(ctx context.Context, agent adapters.Agent, args []string, stdin *os.File, stdout io.Writer) (status int, err error) {
	cmd, err := command(ctx, agent, args)
	if err != nil {
		return 0, err
	}
	info, err := stdin.Stat()
	if err != nil {
		return 0, err
	}
	if info.Mode()&os.ModeCharDevice == 0 {
		cmd.Stdin = stdin
	}
	size, err := pty.GetsizeFull(stdin)
	interactive := err == nil
	if interactive {
		modes, err := term.MakeRaw(int(stdin.Fd()))
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(int(stdin.Fd()), modes) }()
	} else {
		size = &pty.Winsize{Rows: 24, Cols: 1000} // a wrapped URL cannot be copied
	}
	terminal, err := pty.StartWithAttrs(cmd, size, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: syscall.Stdout})
	if err != nil {
		return 0, fmt.Errorf("starting the login: %w", err)
	}
	defer terminal.Close()
	if interactive {
		defer followSize(stdin, terminal)()
		go func() { _, _ = io.Copy(terminal, stdin) }()
	} else {
		_, _ = terminal.WriteString("\x04") // nobody can type, so a question gets the end of input
	}
	return wait(cmd, terminal, stdout)
}

// command is not started through package process, which would end a browser that it opened.
func command(ctx context.Context, agent adapters.Agent, args []string) (*exec.Cmd, error) {
	login, ok := agent.(local.Login)
	if !ok {
		return nil, errors.New("this kind of agent has no login command: log in with its own program, or give it a key in the config")
	}
	spec, err := login.Login()
	if err != nil {
		return nil, err
	}
	path, err := lookPath(spec)
	if err != nil {
		return nil, fmt.Errorf("%w: install it, or set command in the agent's config", err)
	}
	cmd := exec.CommandContext(ctx, path, spec.Args...)
	cmd.Args, cmd.Dir = append(cmd.Args, args...), spec.Dir
	for _, name := range desktopVariables {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env = append(cmd.Env, spec.Env...)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = process.Grace
	return cmd, nil
}

// lookPath searches the agent's PATH, which need not be ours.
func lookPath(spec process.Spec) (string, error) {
	if strings.Contains(spec.Command, "/") {
		return exec.LookPath(spec.Command)
	}
	for _, dir := range filepath.SplitList(local.Getenv(spec, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, spec.Command)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on the agent's PATH", spec.Command)
}

func followSize(from, to *os.File) (stop func()) {
	resized, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer close(stopped)
		for range resized {
			_ = pty.InheritSize(from, to)
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		<-stopped
	}
}

func wait(cmd *exec.Cmd, terminal *os.File, stdout io.Writer) (int, error) {
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(stdout, terminal) // ends with an error once the terminal is unused
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	select {
	case <-shown:
	case <-time.After(process.Grace): // a browser may keep the terminal open
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
