// Package sessions is the durable state: sessions, turns, the outbox and approvals.
// All of its SQL lives here.
package sessions

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/calciforge/calciforge/internal/sqlite"
)

//go:embed migrations
var migrations embed.FS

// maxGroup bounds how long the first job of a commit waits for the others.
const maxGroup = 256

// ErrClosed is returned by Do after Close.
var ErrClosed = errors.New("the store is closed")

// Store runs jobs one at a time on one connection. Jobs that arrive while a commit is being
// synced share the next one, so the cost of a sync falls as the load grows.
type Store struct {
	db      *sql.DB
	tx      Tx
	jobs    chan job
	closing chan struct{}
	closed  chan struct{}
}

type job struct {
	run  func(*Tx)
	done chan error
}

// Open opens or creates the database at path. One process may have it open.
func Open(path string) (*Store, error) {
	db, err := sqlite.Open(path, migrations)
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	store := &Store{
		db: db, tx: Tx{conn: conn, statements: map[string]*sql.Stmt{}},
		jobs: make(chan job), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go store.serve()
	return store, nil
}

// Do runs a job in a transaction, and returns once that is on disk. After an error nothing
// of the job was stored, and what it read must not be used. A job must not block.
func (s *Store) Do(run func(*Tx)) error {
	done := make(chan error, 1)
	select {
	case s.jobs <- job{run, done}:
		return <-done
	case <-s.closing:
		return ErrClosed
	}
}

// Close finishes the jobs that have begun, and closes the database.
func (s *Store) Close() (err error) {
	close(s.closing)
	<-s.closed
	for _, statement := range s.tx.statements {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, s.tx.conn.Close(), s.db.Close())
}

func (s *Store) serve() {
	defer close(s.closed)
	for {
		select {
		case first := <-s.jobs:
			s.commitGroup(first)
		case <-s.closing:
			return
		}
	}
}

func (s *Store) commitGroup(next job) {
	tx := &s.tx
	tx.err, tx.afterCommit, tx.afterFailure = nil, nil, nil
	tx.exec("BEGIN")
	var waiting []chan error
	for more := true; more; {
		tx.now = max(tx.now+1, Time(time.Now().UnixMicro()))
		next.run(tx)
		if waiting = append(waiting, next.done); tx.err != nil || len(waiting) == maxGroup {
			break
		}
		select {
		case next = <-s.jobs:
		default:
			more = false
		}
	}
	tx.exec("COMMIT")

	var err error
	acts := tx.afterCommit
	if tx.err != nil {
		err, tx.err, acts = fmt.Errorf("the database failed: %w", tx.err), nil, tx.afterFailure
		tx.exec("ROLLBACK") // fails, harmlessly, when SQLite has rolled back already
	}
	for _, act := range acts {
		act()
	}
	for _, done := range waiting {
		done <- err
	}
}
