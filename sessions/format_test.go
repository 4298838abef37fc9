package sessions_test

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

func TestADatabaseOfTheFirstFormatOpensWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	chat := sessions.Conversation{Channel: "telegram", Address: channels.Address{Chat: "1001"}}
	do(t, open(t, filepath.Join(dir, "format-1.db")), func(tx *sessions.Tx) {
		session, _ := tx.SessionOfMessage(owner, chat, "7")
		selection, waiting, owed := tx.Selection(owner), tx.OpenTurns(owner), tx.Deliveries()
		if len(waiting) != 2 || len(owed) != 1 || selection.Menu == nil || len(tx.Approvals()) != 1 {
			t.Errorf("open turns %+v, outbox %+v, selection %+v", waiting, owed, selection)
			return
		}
		for what, pair := range map[string][2]any{
			"receipt":   {tx.FirstReceipt("telegram", "m1"), false},
			"position":  {tx.Position("telegram"), "42"},
			"selection": {selection.Agent + selection.Menu.Items[0].Command, "codex!switch claude"},
			"home":      {selection.Home, sessions.Home{Conversation: chat, Sender: "1001"}},
			"choice":    {tx.Choice(owner, "codex"), sessions.Choice{Session: "Review", Model: "small", InformedAt: 5}},
			"session":   {session, sessions.Session{ID: 1, Owner: owner, Agent: "codex", Name: "Review", NativeID: "thread-1", Dir: "/src"}},
			"history":   {tx.History(1, 9), []sessions.Exchange{{Agent: "codex", Context: "context", Prompt: "héllo 👋", Reply: "hi"}}},
			"usage":     {tx.UsageSince(owner, 0)[0].Usage, sessions.Usage{InputTokens: 10, OutputTokens: 5, CostUSD: 0.25}},
			"detached":  {tx.Unanswered("codex", "key"), []string{waiting[0].UUID}},
			"queued":    {waiting[1].Request, sessions.Request{Model: "small", FileChannel: "telegram", Remote: []channels.RemoteFile{{Ref: "f", Name: "a.png"}}}},
			"delivery":  {[]any{owed[0].To, owed[0].Text, owed[0].PartsSent, owed[0].About.Outcome}, []any{chat, "hi", 1, channels.Answered}},
			"file":      {owed[0].Files, []artifacts.File{{Path: "/runs/1/b.txt", Name: "b.txt", MIME: "text/plain", Size: 3}}},
		} {
			if !reflect.DeepEqual(pair[0], pair[1]) {
				t.Errorf("%s: got %+v, want %+v", what, pair[0], pair[1])
			}
		}
	})
}
