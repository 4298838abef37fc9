package sessions

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// Time is microseconds since 1970. Zero means "not yet".
type Time int64

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns the time since earlier.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Microsecond }

// Tx is a transaction. Its first error sticks: later calls do nothing and return zero
// values, and Store.Do rolls back and returns the error.
type Tx struct {
	conn                      *sql.Conn
	statements                map[string]*sql.Stmt
	now                       Time
	err                       error
	afterCommit, afterFailure []func()
}

// Now is the job's time. It is later than that of every job before it.
func (tx *Tx) Now() Time { return tx.now }

// AfterCommit runs act once the job is on disk, in job order, and before Do returns.
// Every effect outside the database belongs here. It must not block.
func (tx *Tx) AfterCommit(act func()) { tx.afterCommit = append(tx.afterCommit, act) }

// AfterFailure runs undo in place of the AfterCommit functions, if the job is not stored.
func (tx *Tx) AfterFailure(undo func()) { tx.afterFailure = append(tx.afterFailure, undo) }

func (tx *Tx) ok(err error) bool {
	if tx.err == nil {
		tx.err = err
	}
	return tx.err == nil
}

func (tx *Tx) prepare(query string) (*sql.Stmt, bool) {
	statement, ok := tx.statements[query]
	if !ok && tx.err == nil {
		if statement, tx.err = tx.conn.PrepareContext(context.Background(), query); tx.err == nil {
			tx.statements[query] = statement
		}
	}
	return statement, tx.err == nil
}

// exec returns the number of rows changed.
func (tx *Tx) exec(query string, args ...any) int64 {
	statement, ok := tx.prepare(query)
	if !ok {
		return 0
	}
	result, err := statement.Exec(args...)
	if !tx.ok(err) {
		return 0
	}
	changed, err := result.RowsAffected()
	tx.ok(err)
	return changed
}

// get scans one row into fields, and reports whether there was one.
func (tx *Tx) get(fields []any, query string, args ...any) bool {
	statement, ok := tx.prepare(query)
	if !ok {
		return false
	}
	err := statement.QueryRow(args...).Scan(fields...)
	return !errors.Is(err, sql.ErrNoRows) && tx.ok(err)
}

// list scans every row into a T, whose columns fields gives.
func list[T any](tx *Tx, fields func(*T) []any, query string, args ...any) (items []T) {
	statement, ok := tx.prepare(query)
	if !ok {
		return nil
	}
	rows, err := statement.Query(args...)
	if !tx.ok(err) {
		return nil
	}
	defer rows.Close()
	for rows.Next() {
		var item T
		if !tx.ok(rows.Scan(fields(&item)...)) {
			return nil
		}
		items = append(items, item)
	}
	tx.ok(rows.Err())
	return items
}

func (tx *Tx) encode(value any) string {
	data, err := json.Marshal(value)
	tx.ok(err)
	return string(data)
}

// decoded scans a JSON column.
type decoded struct{ into any }

func (d decoded) Scan(column any) error {
	text, _ := column.(string)
	if text == "" || text == "{}" {
		return nil
	}
	return json.Unmarshal([]byte(text), d.into)
}
