package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
	"github.com/calciforge/calciforge/sessions"
)

const (
	backupEcho  = "[[agents]]\nid = \"echo\"\nkind = \"echo\"\n"
	backupNotes = ".local/share/calciforge/workspaces/owner/direct/notes"
)

func backupPrompts(t *testing.T, dir, channel string) (prompts []string) {
	t.Helper()
	store, err := sessions.Open(filepath.Join(dir, sessions.FileName))
	opsMust(t, err)
	defer store.Close()
	opsMust(t, store.Do(func(tx *sessions.Tx) { prompts = tx.RecentPrompts(sessions.Owner{Identity: "owner"}, channel) }))
	return prompts
}

func TestBackupOfABusyDaemonRestoresElsewhere(t *testing.T) {
	t.Parallel()
	mock := daemon.NewMock(t)
	h := opsHome(t, `identities = [{ id = "owner" }]
routing = [{ identity = "owner", default_agent = "echo" }]
proxy = { api_key_file = "~/keys/gateway" }
`+backupEcho+mock.Config)
	h.Write("keys/gateway", "the-gateway-key")
	h.Write(backupNotes, "work")
	h.Serve()
	mock.Await(t)
	h.Ask("before the backup")
	var (
		sent    atomic.Int64
		stop    atomic.Bool
		sending sync.WaitGroup
	)
	sending.Go(func() {
		for !stop.Load() {
			if _, err := mock.Send("owner", strconv.FormatInt(sent.Load()+1, 10)); err != nil {
				t.Error(err)
			}
			sent.Add(1)
		}
	})
	daemon.Eventually(t, "traffic", func() bool { return sent.Load() > 3 })
	answered := sent.Load()
	result := h.Run("", "backup")
	stop.Store(true)
	sending.Wait()
	archive := strings.TrimSpace(opsExpect(t, result, 0, ".config/calciforge/backups/"))
	if info, err := os.Stat(archive); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the archive: %v, %v", info, err)
	}
	opsExpect(t, h.Run("", "backup", archive), 1, "exists")
	opsExpect(t, h.Run("", "restore", archive), 1, "is running")

	fresh := opsHome(t, "")
	opsExpect(t, fresh.Run("", "backup"), 1, "no config and no state")
	opsExpect(t, fresh.Run(opsRead(t, archive), "restore", "-"), 0, "Put back "+fresh.Path("keys/gateway"))
	opsExpect(t, fresh.Run("", "doctor", "--no-network"), 0, "is sound", "are private")
	if got := opsRead(t, fresh.Path(backupNotes)) + opsRead(t, fresh.Path("keys/gateway")); got != "workthe-gateway-key" {
		t.Errorf("the files hold %q", got)
	}
	if got := backupPrompts(t, fresh.State(), "terminal"); len(got) != 1 || got[0] != "before the backup" {
		t.Errorf("the terminal's history is %q", got)
	}
	var last int64
	for _, prompt := range backupPrompts(t, fresh.State(), "mock") {
		n, _ := strconv.ParseInt(prompt, 10, 64)
		last = max(last, n)
	}
	if last < answered {
		t.Errorf("%d messages were answered before the backup, which ends at %d", answered, last)
	}
}

func TestRestoreKeepsWhatItReplaces(t *testing.T) {
	t.Parallel()
	h := opsHome(t, "proxy = { api_key_file = \"~/key\" }\n"+backupEcho)
	h.Write("key", "the-old-key")
	h.Write(backupNotes, "old")
	h.Ask("old")
	archive := opsExpect(t, h.Run("", "backup", "-"), 0)
	h.Ask("new")
	h.Configure(backupEcho + "# new")
	h.Write("key", "the-new-key")
	h.Write(backupNotes, "new")
	h.Write(".config/calciforge/added", "stays")

	opsExpect(t, h.Run(archive, "restore", "-"), 0, "What it replaced is in", "key differs")
	only := func(pattern string) string {
		matches, _ := filepath.Glob(h.Path(pattern))
		if len(matches) != 1 {
			t.Fatalf("%s matches %q", pattern, matches)
		}
		return matches[0]
	}
	for pattern, want := range map[string]string{
		backupNotes: "old", initConfig: "~/key", "key": "the-new-key", ".config/calciforge/added": "stays",
		".config/calciforge/.replaced-*/config.toml": "# new", ".config/calciforge/.replaced-*/from-backup-*": "the-old-key",
		".local/share/calciforge/workspaces/.replaced-*/owner/direct/notes": "new",
	} {
		if got := opsRead(t, only(pattern)); !strings.Contains(got, want) {
			t.Errorf("%s holds %q, want %q", pattern, got, want)
		}
	}
	now, before := backupPrompts(t, h.State(), "terminal"), backupPrompts(t, only(".config/calciforge/state/.replaced-*"), "terminal")
	if len(now) != 1 || len(before) != 2 {
		t.Errorf("the history is %q, and the kept one %q", now, before)
	}
}

func TestRestoreRefusesWhileTheGatewayAloneRuns(t *testing.T) {
	t.Parallel()
	h := opsHome(t, fmt.Sprintf("[proxy]\nenabled = true\nbackend_type = \"mock\"\nbind = \"127.0.0.1:%d\"\n", daemon.FreePort(t)))
	p := h.Start("", "--proxy-only")
	p.AwaitLog("the gateway is listening")
	opsExpect(t, h.Run("", "backup", "saved.tar.gz"), 0)
	opsExpect(t, h.Run("", "restore", "saved.tar.gz"), 1, "is running")
	p.Stop()
	opsExpect(t, h.Run("", "restore", "saved.tar.gz"), 0)
}

func TestRestoreDoesNotRunAQueuedTurnAgain(t *testing.T) {
	t.Parallel()
	h := daemon.NewHome(t, "[[agents]]\nid = \"a\"\n"+scripted.Config(t.TempDir()))
	p := h.Serve()
	for i, prompt := range []string{"HANG", "deploy"} {
		h.Start("", "ask", prompt)
		daemon.Eventually(t, "the turn to be stored", func() bool { return len(backupSnapshotTurns(t, h)) > i })
	}
	opsExpect(t, h.Run("", "backup", "saved.tar.gz"), 0)
	p.Kill()

	fresh := daemon.NewHome(t, "")
	opsExpect(t, fresh.Run("", "restore", h.Path("saved.tar.gz")), 0)
	fresh.Serve()
	if open := backupSnapshotTurns(t, fresh); len(open) > 0 {
		t.Errorf("turns are open: %+v", open)
	}
	opsExpect(t, fresh.Run("", "ask", "!retry"), 0, "ECHO[deploy]")
}

// backupSnapshotTurns lists the open turns of a running daemon.
func backupSnapshotTurns(t *testing.T, h *daemon.Home) (turns []sessions.Turn) {
	t.Helper()
	snapshot := filepath.Join(t.TempDir(), sessions.FileName)
	opsMust(t, sessions.Snapshot(t.Context(), filepath.Join(h.State(), sessions.FileName), snapshot))
	store, err := sessions.Open(snapshot)
	opsMust(t, err)
	defer store.Close()
	opsMust(t, store.Do(func(tx *sessions.Tx) { turns = tx.AllOpenTurns() }))
	return turns
}
