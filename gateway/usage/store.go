package usage

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/calciforge/calciforge/internal/sqlite"
)

//go:embed migrations
var migrations embed.FS

func path(stateDir string) string { return filepath.Join(stateDir, "usage.db") }

func open(stateDir string) (*sql.DB, error) { return sqlite.Open(path(stateDir), migrations) }

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func write(db *sql.DB, batch map[dayKey]Counts) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for key, c := range batch {
		_, err := tx.Exec(`INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
			ON CONFLICT (day, caller, model, provider) DO UPDATE SET
				requests = usage.requests + excluded.requests,
				failed = usage.failed + excluded.failed,
				estimated = usage.estimated + excluded.estimated,
				input_tokens = usage.input_tokens + excluded.input_tokens,
				cached_tokens = usage.cached_tokens + excluded.cached_tokens,
				output_tokens = usage.output_tokens + excluded.output_tokens`,
			day(key.day), key.Caller, key.Model, key.Provider, c.Requests, c.Failed, c.Estimated, c.Input, c.Cached, c.Output)
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// Row is one caller's use of one model.
type Row struct {
	Key
	Counts
}

// Read sums what was used from the UTC day of since onward. It needs no running gateway.
func Read(ctx context.Context, stateDir string, since time.Time) ([]Row, error) {
	report := []Row{}
	if _, err := os.Stat(path(stateDir)); errors.Is(err, fs.ErrNotExist) {
		return report, nil
	}
	db, err := open(stateDir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, `SELECT caller, model, provider, SUM(requests), SUM(failed), SUM(estimated),
			SUM(input_tokens), SUM(cached_tokens), SUM(output_tokens)
		FROM usage WHERE day >= $1 GROUP BY caller, model, provider ORDER BY caller, model, provider`, day(since))
	if err != nil {
		return nil, fmt.Errorf("reading usage: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var r Row
		if err := rows.Scan(&r.Caller, &r.Model, &r.Provider, &r.Requests, &r.Failed, &r.Estimated, &r.Input, &r.Cached, &r.Output); err != nil {
			return nil, err
		}
		report = append(report, r)
	}
	return report, rows.Err()
}
