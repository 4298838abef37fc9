package sessions_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

var owner = sessions.Owner{Identity: "owner"}

func open(t *testing.T, path string) *sessions.Store {
	t.Helper()
	store, err := sessions.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func do(t rapid.TB, store *sessions.Store, job func(*sessions.Tx)) {
	t.Helper()
	if err := store.Do(job); err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T) string { return filepath.Join(t.TempDir(), "state.db") }

func addTurn(tx *sessions.Tx, who sessions.Owner, agent, prompt string) sessions.Turn {
	session, _ := tx.EnsureSession(sessions.Session{Owner: who, Agent: agent})
	turn := sessions.Turn{Origin: sessions.Origin{Owner: who}, Session: session.ID, Agent: agent, Prompt: prompt}
	tx.AddTurn(&turn)
	return turn
}

func answer(tx *sessions.Tx, turn sessions.Turn) {
	tx.StartTurn(&turn, "")
	tx.EndTurn(turn.ID, sessions.Ending{Outcome: channels.Answered, Reply: "re: " + turn.Prompt})
}

func TestConcurrentJobsTakeEffectInTheOrderThatTheyRan(t *testing.T) {
	store := open(t, scratch(t))
	var ran, committed []int64
	var jobs sync.WaitGroup
	for range 300 {
		jobs.Go(func() {
			err := store.Do(func(tx *sessions.Tx) {
				id := addTurn(tx, owner, "a", "hi").ID
				ran = append(ran, id)
				tx.AfterCommit(func() { committed = append(committed, id) })
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	if len(ran) != 300 || !slices.IsSorted(ran) || !slices.Equal(ran, committed) {
		t.Errorf("ran %v\ncommitted %v", ran, committed)
	}
}

func TestAFailedJobLeavesNothingBehind(t *testing.T) {
	store := open(t, scratch(t))
	undone := false
	err := store.Do(func(tx *sessions.Tx) {
		tx.FirstReceipt("telegram", "1")
		tx.AfterCommit(func() { t.Error("the effect of a failed job ran") })
		tx.AfterFailure(func() { undone = true })
		tx.AddApproval(sessions.Approval{ID: "twice"})
		tx.AddApproval(sessions.Approval{ID: "twice"})
	})
	if err == nil || !undone {
		t.Fatal("the job did not fail, or was not undone")
	}
	do(t, store, func(tx *sessions.Tx) {
		if !tx.FirstReceipt("telegram", "1") || len(tx.Approvals()) > 0 {
			t.Error("part of the failed job was stored")
		}
	})
}

func TestNoOwnerIsToldOfAnothersTurns(t *testing.T) {
	store, round := open(t, scratch(t)), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		owners := rapid.Custom(func(t *rapid.T) sessions.Owner {
			names := rapid.SampledFrom([]string{"", "a", "A", "a/", "%", "' OR 1=1 --"})
			return sessions.Owner{Identity: fmt.Sprint(round, names.Draw(t, "identity")), Scope: names.Draw(t, "scope")}
		})
		writers, reader := rapid.SliceOfN(owners, 1, 12).Draw(t, "writers"), owners.Draw(t, "reader")
		text := rapid.String().Draw(t, "text")
		var want, got []string
		do(t, store, func(tx *sessions.Tx) {
			for i, who := range writers {
				turn := addTurn(tx, who, "first", fmt.Sprint(i, text))
				if answer(tx, turn); who == reader {
					want = append(want, turn.Prompt)
				}
			}
			for _, exchange := range tx.OthersSince(reader, "second", 0, 100) {
				got = append(got, exchange.Prompt)
			}
		})
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestPruningKeepsSessionsAndWhatIsStillOwed(t *testing.T) {
	store := open(t, scratch(t))
	var waiting sessions.Turn
	do(t, store, func(tx *sessions.Tx) {
		waiting = addTurn(tx, owner, "a", "waiting")
		for range 1200 {
			answer(tx, addTurn(tx, owner, "a", "old"))
		}
		tx.AddDelivery(owner, sessions.Message{Text: "owed"})
	})
	for _, step := range []struct {
		age  time.Duration
		left int
	}{{time.Hour, 1200}, {0, 0}} {
		if err := store.Prune(t.Context(), step.age); err != nil {
			t.Fatal(err)
		}
		do(t, store, func(tx *sessions.Tx) {
			if left := len(tx.History(waiting.Session, 2000)); left != step.left {
				t.Errorf("%d turns are left, want %d", left, step.left)
			}
			if len(tx.OpenTurns(owner)) != 1 || len(tx.Deliveries()) != 1 || len(tx.Sessions(owner, "a", 9)) != 1 {
				t.Error("an open turn, a delivery or a session was pruned")
			}
		})
	}
}

func TestADatabaseThatCannotBeUsedIsExplainedAndLeftAlone(t *testing.T) {
	corrupt, newer := scratch(t), scratch(t)
	garbage := strings.Repeat("not a database ", 1000)
	if err := os.WriteFile(corrupt, []byte(garbage), 0o600); err != nil {
		t.Fatal(err)
	}
	open(t, newer)
	db, err := sql.Open("sqlite", newer)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`); err != nil {
		t.Fatal(err)
	}
	for path, cause := range map[string]string{corrupt: "not a database", newer: "upgrade calciforge"} {
		if _, err := sessions.Open(path); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if after, _ := os.ReadFile(corrupt); string(after) != garbage {
		t.Error("the file was changed")
	}
}
