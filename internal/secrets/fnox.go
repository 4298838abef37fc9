package secrets

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	fnoxTimeout = 10 * time.Second
	// fnoxMemory spares a process, and perhaps a password manager's prompt, for each use.
	fnoxMemory = 30 * time.Second
)

// fnox asks the fnox program, if it is installed.
type fnox struct {
	dir string // where it looks for fnox.toml

	mu      sync.Mutex
	answers map[string]func() string
	since   time.Time
}

// get returns "" for a secret that fnox does not have.
func (f *fnox) get(name string) string {
	if f.dir == "" || strings.HasPrefix(name, "-") {
		return ""
	}
	f.mu.Lock()
	if time.Since(f.since) > fnoxMemory {
		f.answers, f.since = map[string]func() string{}, time.Now()
	}
	if f.answers[name] == nil {
		f.answers[name] = sync.OnceValue(func() string { return f.ask(name) })
	}
	answer := f.answers[name]
	f.mu.Unlock()
	return answer()
}

func (f *fnox) ask(name string) string {
	ctx, cancel := context.WithTimeout(context.Background(), fnoxTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "fnox", "get", name)
	cmd.Dir, cmd.WaitDelay = f.dir, time.Second
	value, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(value))
}
