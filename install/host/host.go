// Package host reads and changes a machine, this one or another, in a way that can be undone.
// All it needs there is a POSIX shell.
package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/calciforge/calciforge/internal/listen"
	"github.com/calciforge/calciforge/internal/shell"
)

const (
	// loader is the only command line that a host sees. Scripts and values follow on stdin, so
	// no token shows among its processes, and the account's login shell may be of any kind.
	loader = `read -r n; eval "$(dd bs=1 count=$n 2>/dev/null)"`
	// begin parts a script's output from whatever a login script prints.
	begin = "calciforge-output:"

	commandTimeout = 15 * time.Minute
	maxDetail      = 2000
)

const survey = `printf '%s\0' "$(uname -s)" "$(uname -m)" "$(id -u)" "$HOME" \
	"$PATH:$("${SHELL:-sh}" -lc 'echo; printenv PATH' </dev/null 2>/dev/null | tail -n 1)" "$(ls -d /etc/pve 2>/dev/null)"
for name; do printf '%s\0' "$(printenv "$name")"; done`

var variables = []string{"CALCIFORGE_CONFIG_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"}

// Host is an account on a machine.
type Host struct {
	Name      string
	Platform  string // as Go names it, such as "linux/arm64"
	UID, Home string
	IsProxmox bool
	// Env holds PATH, and those variables that move Calciforge's or OpenClaw's files.
	Env map[string]string

	ssh        []string // the options; nil for this machine
	controlDir string
}

// IsLocal reports whether target means this account on this machine.
func IsLocal(target string) bool { return target == "local" || listen.IsLoopback(target) }

// Connect reaches target with the user's own ssh, and with key if that is not "".
func Connect(ctx context.Context, target, key string) (*Host, error) {
	h := &Host{Name: target}
	if !IsLocal(target) {
		if err := h.prepareSSH(ctx, key); err != nil {
			return nil, err
		}
	}
	output, err := h.Run(ctx, survey, variables...)
	facts := strings.Split(output, "\x00")
	if err != nil || len(facts) < 6+len(variables) {
		h.Close()
		return nil, fmt.Errorf("cannot run commands on %s, which needs a login with no prompt: %w", target, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	arch := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64", "armv7l", "arm", "i686", "386").Replace(facts[1])
	h.Platform, h.UID, h.Home, h.IsProxmox = strings.ToLower(facts[0])+"/"+arch, facts[2], facts[3], facts[5] != ""
	h.Env = map[string]string{"PATH": searchPath(facts[4], h.Home)}
	for i, name := range variables {
		if value := h.Expand(facts[6+i]); filepath.IsAbs(value) {
			h.Env[name] = value
		}
	}
	return h, nil
}

// searchPath adds the places where installers put programs, which a shell under ssh often lacks.
func searchPath(path, home string) string {
	var dirs []string
	for _, dir := range append(strings.Split(path, ":"), home+"/.local/bin", home+"/.npm-global/bin", home+"/.openclaw/bin", "/usr/local/bin") {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

func (h *Host) prepareSSH(ctx context.Context, key string) (err error) {
	// Not in TMPDIR, which on macOS is too long for a socket's name.
	if h.controlDir, err = os.MkdirTemp("/tmp", "calciforge-ssh-"); err != nil {
		return err
	}
	h.ssh = []string{"-T"}
	for _, option := range []string{
		"BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15", "RemoteCommand=none", "ClearAllForwardings=yes",
		"ControlMaster=auto", "ControlPersist=60", "ControlPath=" + h.controlDir + "/s",
	} {
		h.ssh = append(h.ssh, "-o", option)
	}
	if key != "" {
		h.ssh = append(h.ssh, "-i", key)
	}
	// Nobody can answer ssh's question about a new host. A stricter setting stands.
	settings, _ := exec.CommandContext(ctx, "ssh", "-G", "--", h.Name).Output() // the first command reports what is wrong
	if bytes.Contains(settings, []byte("stricthostkeychecking ask")) {
		h.ssh = append(h.ssh, "-o", "StrictHostKeyChecking=accept-new")
	}
	return nil
}

// Close ends the connection.
func (h *Host) Close() {
	if h != nil && h.ssh != nil {
		_ = exec.Command("ssh", slices.Concat(h.ssh, []string{"-O", "exit", "--", h.Name})...).Run() // it may have gone
		_ = os.RemoveAll(h.controlDir)
	}
}

// Expand replaces a leading ~/ with the account's home.
func (h *Host) Expand(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(h.Home, rest)
	}
	return path
}

// Find returns the path of a program, or "".
func (h *Host) Find(ctx context.Context, program string) (string, error) {
	path, err := h.Run(ctx, `command -v "$1" || :`, program)
	return strings.TrimSpace(path), err
}

// Exec runs a program, which ends when ctx does or the connection is lost.
func (h *Host) Exec(ctx context.Context, command ...string) (string, error) {
	return h.Run(ctx, `exec 3<&0
"$@" </dev/null & program=$!
{ cat <&3; kill $program; } >/dev/null 2>&1 & watcher=$!
wait $program; status=$?; kill $watcher; exit $status`, command...)
}

// Run runs a script with args as $1 and onwards, and returns its output.
func (h *Host) Run(ctx context.Context, script string, args ...string) (string, error) {
	return h.run(ctx, nil, script, args)
}

func (h *Host) run(ctx context.Context, input []byte, script string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	script = "umask 077; printf " + begin + "; set -- " + shell.Quote(args...) + "\n" + script
	if h.Env != nil {
		script = "export PATH=" + shell.Quote(h.Env["PATH"]) + "\n" + script
	}
	command := exec.CommandContext(ctx, "/bin/sh", "-c", loader)
	if h.ssh != nil {
		command = exec.CommandContext(ctx, "ssh", slices.Concat(h.ssh, []string{"--", h.Name, "sh -c " + shell.Quote(loader)})...)
	}
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	// Out of Ctrl-C's reach, so that no change is cut in half. A jump host's ssh keeps stderr open.
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setsid: true}, 5*time.Second
	stdin, err := command.StdinPipe()
	if err != nil {
		return "", err
	}
	go func() { // a command that stops reading says why in its status
		_, _ = stdin.Write(append(fmt.Appendf(nil, "%d\n%s", len(script), script), input...))
		if input != nil {
			_ = stdin.Close()
		}
	}()
	err = command.Run()
	_, output, _ := strings.Cut(stdout.String(), begin)
	switch detail := strings.TrimSpace(stderr.String() + "\n" + output); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case detail != "":
		return output, errors.New(strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], ""))
	}
	return output, err
}
