// Package fakeservices stands in for systemctl, loginctl and launchctl on machines where no
// service manager runs. The stand-ins read a service's file, and really run what it says.
package fakeservices

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed bin
var scripts embed.FS

// Manager is one account's service manager. Its id says that the account is not root, so that
// no test writes outside its home.
type Manager struct {
	Bin string // to put first on PATH
	t   testing.TB
}

// New returns a manager with no service running. It stops its services when the test ends.
func New(t testing.TB) *Manager {
	t.Helper()
	m := &Manager{Bin: t.TempDir(), t: t}
	entries, _ := scripts.ReadDir("bin")
	for _, entry := range entries {
		script, _ := scripts.ReadFile("bin/" + entry.Name())
		m.Put(entry.Name(), string(script))
	}
	m.Put("id", "#!/bin/sh\necho 1000\n")
	return m
}

// StopAtEnd is for services in the test's own PID namespace; those in another end with it.
func (m *Manager) StopAtEnd() *Manager {
	m.t.Cleanup(func() {
		_ = exec.Command("sh", "-c", `. "$(dirname "$0")/jobs.sh"; for pid in "$here"/*.pid; do stop "$(basename "$pid" .pid)"; done`, m.Bin+"/stop").Run()
	})
	return m
}

// Put adds a program to Bin.
func (m *Manager) Put(name, script string) {
	m.t.Helper()
	// Through a child, since a file that this process had open for writing may be busy.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(m.Bin, name))
	write.Stdin = strings.NewReader(script)
	if err := write.Run(); err != nil {
		m.t.Fatal(err)
	}
}

// FailNext makes the next command with this verb fail, such as "restart".
func (m *Manager) FailNext(verb string) { m.Put("fail-"+verb, "") }

// Read returns one of the manager's files: NAME.pid, NAME.log, or calls.
func (m *Manager) Read(name string) string {
	content, _ := os.ReadFile(filepath.Join(m.Bin, name))
	return string(content)
}

// State lists what is running, enabled and lingering.
func (m *Manager) State() string {
	var state []string
	for _, pattern := range []string{"*.pid", "*.enabled", "*.loaded", "linger"} {
		paths, _ := filepath.Glob(filepath.Join(m.Bin, pattern))
		for _, path := range paths {
			state = append(state, filepath.Base(path))
		}
	}
	return strings.Join(state, " ")
}

// Snapshot has a line for everything under dir, with its mode and its content's digest.
func Snapshot(t testing.TB, dir string) string {
	t.Helper()
	var lines strings.Builder
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // a running service has removed it
		}
		if info, err := entry.Info(); err == nil {
			var content []byte
			if info.Mode().IsRegular() {
				content, _ = os.ReadFile(path)
			}
			fmt.Fprintf(&lines, "%s %s %.4x\n", strings.TrimPrefix(path, dir), info.Mode(), sha256.Sum256(content))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines.String()
}
