// Package sqlite opens a private, durable database and brings its schema up to date.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

const options = "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"

// Open opens or creates the database at path, and applies the numbered goose files that lie
// in the migrations directory of files. It refuses a database from a newer version.
func Open(path string, files fs.FS) (*sql.DB, error) {
	db, err := open(path, options)
	if err != nil {
		return nil, err
	}
	if err := migrate(db, files); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database %s: %w", path, err), db.Close())
	}
	return db, nil
}

// OpenForLibrary opens or creates a database whose schema a library manages. Such libraries
// expect foreign keys, and transactions that take the write lock at once.
func OpenForLibrary(path string) (*sql.DB, error) {
	return open(path, options+"&_pragma=foreign_keys(1)&_txlock=immediate")
}

func open(path, options string) (*sql.DB, error) {
	if err := create(path); err != nil {
		return nil, fmt.Errorf("opening the database: %w", err)
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
}

// create makes the file ours alone; SQLite gives its journal the same mode. It must not open an
// existing file, since closing that would drop the locks that this process holds on it.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

func migrate(db *sql.DB, files fs.FS) error {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, migrations)
	if err != nil {
		return err
	}
	ctx := context.Background()
	stored, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil || stored == known:
		return err
	case stored > known:
		return fmt.Errorf("a newer calciforge wrote it (format %d, and this one reads up to %d): upgrade calciforge", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}
