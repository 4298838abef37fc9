// Package realssh runs the installed OpenSSH for tests. Each server has its own keys, its own
// list of accounts and a scratch home, so nothing of this machine's is read or changed.
package realssh

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/shell"
	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// Options describe a server. The zero value is owner@box.test, on loopback, with an empty home.
type Options struct {
	User, Name string
	Home       string
	Env        []string // for each session; PATH may be among them
	Network    *Network // gives the server a network namespace of its own, as Name
}

// Server is a running sshd.
type Server struct {
	Options
	Target string // user@name, for an ssh from Client

	dir, address, port string
	pid                int
}

// isolate is run by sh in new namespaces. As a user other than root, sshd needs no account or
// directory for privilege separation.
const isolate = `set -e
mount --bind "$1/passwd" /etc/passwd
[ -z "$3" ] || { mount --bind "$3" /etc/hosts; ip link set lo up; }
exec unshare --user --map-user=1000 --map-group=1000 "$2" -D -e -f "$1/sshd_config"`

// Start returns a server that is listening, and ends with the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{Options: options, dir: t.TempDir(), address: "127.0.0.1"}
	s.User, s.Name, s.Home = cmp.Or(s.User, "owner"), cmp.Or(s.Name, "box.test"), cmp.Or(s.Home, t.TempDir())
	s.Target, s.port = s.User+"@"+s.Name, strconv.Itoa(check.FreePort(t))
	namespaces, hosts, listen := []string{"--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}, "", s.address
	if s.Network != nil {
		namespaces, hosts, listen = append(namespaces, "--net"), s.Network.hosts, "0.0.0.0"
	}
	for _, key := range []string{"host_key", "user_key"} {
		run(t, realtools.Path(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", s.path(key))
	}
	write(t, s.path("passwd"), fmt.Sprintf("%s:*:1000:1000::%s:/bin/sh\n", s.User, s.Home), 0o644)
	config := fmt.Sprintf("ListenAddress %s:%s\nHostKey %q\nAuthorizedKeysFile %q\nPidFile none\nStrictModes no\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nPerSourcePenalties no\nMaxStartups 200\nSetEnv",
		listen, s.port, s.path("host_key"), s.path("user_key.pub"))
	words := []string{config}
	for _, entry := range append(slices.Clone(s.Env), "LANG=C.UTF-8") {
		words = append(words, strconv.Quote(entry))
	}
	write(t, s.path("sshd_config"), strings.Join(words, " ")+"\n", 0o600)

	log, err := os.Create(s.path("log"))
	check.Must(t, err)
	defer log.Close()
	sshd := exec.Command("unshare", append(namespaces, "sh", "-c", isolate, "sh", s.dir, realtools.Path(t, "sshd"), hosts)...)
	sshd.Env, sshd.Stderr = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, log
	check.Must(t, sshd.Start())
	s.pid = sshd.Process.Pid
	t.Cleanup(func() {
		// The first process of a PID namespace takes all the others with it.
		killChildren(s.pid)
		_ = sshd.Wait()
	})
	for deadline := time.Now().Add(time.Minute); !strings.Contains(s.Log(), "Server listening"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("sshd did not start:\n%s", s.Log())
		}
	}
	if s.Network != nil {
		s.address = s.Network.join(t, s.Name, s.pid)
	}
	return s
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// Log is all that sshd has printed. It has an "Accepted publickey" line for each connection.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.path("log"))
	return string(log)
}

// Drop cuts every open connection, and goes on listening.
func (s *Server) Drop() {
	for _, listener := range children(s.pid) {
		for _, monitor := range children(listener) {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", monitor)); strings.HasPrefix(string(name), "sshd") {
				killChildren(monitor)
			}
		}
	}
}

// Client returns a directory to put first on PATH. Its ssh reaches the servers by their Target,
// and reads no config, key or known host of this machine's.
func Client(t testing.TB, servers ...*Server) (binDir string) {
	t.Helper()
	binDir = t.TempDir()
	config, knownHosts := filepath.Join(binDir, "config"), filepath.Join(binDir, "known_hosts")
	var hosts, known strings.Builder
	for _, s := range servers {
		key, err := os.ReadFile(s.path("host_key.pub"))
		check.Must(t, err)
		fmt.Fprintf(&known, "%s %s", s.Name, key)
		fmt.Fprintf(&hosts, "Host %s\nHostName %s\nPort %s\nHostKeyAlias %[1]s\nIdentityFile %[4]q\n", s.Name, s.address, s.port, s.path("user_key"))
	}
	write(t, knownHosts, known.String(), 0o600)
	write(t, config, fmt.Sprintf("%sHost *\nIdentitiesOnly yes\nIdentityAgent none\nIdentityFile none\nUpdateHostKeys no\n"+
		"GlobalKnownHostsFile /dev/null\nUserKnownHostsFile %q\n", &hosts, knownHosts), 0o600)
	write(t, filepath.Join(binDir, "ssh"), "#!/bin/sh\nexec "+shell.Quote(realtools.Path(t, "ssh"), "-F", config)+` "$@"`+"\n", 0o700)
	return binDir
}

func children(pid int) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, child)
		}
	}
	return pids
}

func killChildren(pid int) {
	for _, child := range children(pid) {
		_ = syscall.Kill(child, syscall.SIGKILL)
	}
}

func run(t testing.TB, command ...string) {
	t.Helper()
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
}

func write(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	check.Must(t, os.WriteFile(path, []byte(content), mode))
}
