package artifacts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"
)

// MaxAge is how long a run is kept once nothing waits for its files.
const MaxAge = 24 * time.Hour

// Store keeps runs in a directory that agents cannot reach.
type Store struct {
	dir  string
	owed func(context.Context) ([]File, error)
}

// NewStore keeps runs in dir. owed lists the files that are still to be delivered.
func NewStore(dir string, owed func(context.Context) ([]File, error)) *Store {
	return &Store{dir: dir, owed: owed}
}

// NewRun prunes old runs and starts a new one. Call it only when there is a file to store.
func (s *Store) NewRun(ctx context.Context, limits Limits) (*Run, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.prune(ctx); err != nil {
		return nil, fmt.Errorf("pruning old files: %w", err)
	}
	return In(s.dir, uuid.NewString(), limits), nil
}

func (s *Store) prune(ctx context.Context) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	old := map[string]bool{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > MaxAge {
			old[filepath.Join(s.dir, entry.Name())] = true
		}
	}
	if len(old) == 0 {
		return nil
	}
	owed, err := s.owed(ctx)
	if err != nil {
		return err
	}
	for _, file := range owed {
		delete(old, filepath.Dir(file.Path))
	}
	for dir := range old {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}
