package sessions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
)

// FileName is the store's file in the state directory.
const FileName = "calciforge.db"

// openReader neither migrates the database nor holds up the process that owns it.
func openReader(path string) (*sql.DB, error) {
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=busy_timeout(10000)"}).String())
}

// Snapshot copies any SQLite database, as it stands at one instant, to a new file.
func Snapshot(ctx context.Context, path, to string) error {
	db, err := openReader(path)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO ?`, to)
	return errors.Join(err, db.Close())
}

// PrepareRestored keeps a store that comes from a backup from repeating what happened after it.
// Its queued turns may have run since, so they will be reported as interrupted; and a channel's
// old position would bring back every message since.
func PrepareRestored(path string) error {
	store, err := Open(path)
	if err != nil {
		return err
	}
	err = store.Do(func(tx *Tx) {
		tx.exec(`UPDATE turns SET state = 'running', started_at = accepted_at WHERE ended_at = 0 AND state = 'queued'`)
		tx.exec(`DELETE FROM positions`)
	})
	return errors.Join(err, store.Close())
}

// Saved is a person's current agent or, if Model is set, their model for an agent.
type Saved struct{ Identity, Agent, Model string }

// Inspect checks the store at path for damage, and lists what people have chosen. It changes nothing.
func Inspect(ctx context.Context, path string) (saved []Saved, err error) {
	db, err := openReader(path)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
		return nil, err
	} else if verdict != "ok" {
		return nil, fmt.Errorf("it is damaged: %s", verdict)
	}
	rows, err := db.QueryContext(ctx, `SELECT identity, agent, '' FROM selections WHERE agent <> ''
		UNION SELECT identity, agent, model FROM choices WHERE model <> '' ORDER BY 1, 2, 3`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s Saved
		if err := rows.Scan(&s.Identity, &s.Agent, &s.Model); err != nil {
			return nil, err
		}
		saved = append(saved, s)
	}
	return saved, rows.Err()
}
