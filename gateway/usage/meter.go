// Package usage counts what each caller uses of each model, for the database and for Prometheus.
// It sees names and numbers, never a body.
package usage

import (
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/calciforge/calciforge/gateway/wire"
)

const (
	// FlushDelay is how long counts wait in memory, and so the most that a crash can lose.
	FlushDelay = time.Second
	// Callers choose models' names, so there is a bound on how many are told apart.
	maxKeys    = 2000
	otherModel = "(other)"
)

// Key says who used what.
type Key struct {
	Caller   string `json:"caller"`
	Model    string `json:"model"`
	Provider string `json:"provider"`
}

// Counts is a sum of requests.
type Counts struct {
	Requests  int64 `json:"requests"`
	Failed    int64 `json:"failed"`
	Estimated int64 `json:"estimated"` // requests whose tokens the provider did not report
	Input     int64 `json:"input_tokens"`
	Cached    int64 `json:"cached_tokens"` // part of Input
	Output    int64 `json:"output_tokens"`
}

// Plus adds two sums.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Requests + d.Requests, c.Failed + d.Failed, c.Estimated + d.Estimated, c.Input + d.Input, c.Cached + d.Cached, c.Output + d.Output}
}

// Attempt is one request to one provider.
type Attempt struct {
	Key
	wire.Tokens
	Began             time.Time
	Failed, Estimated bool
}

type dayKey struct {
	day time.Time
	Key
}

// Meter adds attempts up in memory, and writes the sums in the background.
type Meter struct {
	*metrics
	stateDir string
	log      *slog.Logger

	mu      sync.Mutex
	totals  map[Key]Counts // since the start
	pending map[dayKey]Counts
	timer   *time.Timer // set while a flush is due
	closed  bool

	writing sync.Mutex
	db      *sql.DB
}

// NewMeter touches no file until Open or the first attempt.
func NewMeter(stateDir string, log *slog.Logger) *Meter {
	return &Meter{metrics: newMetrics(), stateDir: stateDir, log: log, totals: map[Key]Counts{}, pending: map[dayKey]Counts{}}
}

// Open finds out early whether the database can be used.
func (m *Meter) Open() error {
	m.writing.Lock()
	defer m.writing.Unlock()
	return m.connect()
}

func (m *Meter) connect() (err error) {
	if m.db == nil {
		m.db, err = open(m.stateDir)
	}
	return err
}

// Record counts an attempt that has just ended.
func (m *Meter) Record(a Attempt) {
	counts := Counts{Requests: 1, Input: a.Input, Cached: a.Cached, Output: a.Output}
	if a.Failed {
		counts.Failed = 1
	}
	if a.Estimated {
		counts.Estimated = 1
	}
	m.mu.Lock()
	if _, known := m.totals[a.Key]; !known && len(m.totals) >= maxKeys {
		a.Model = otherModel
	}
	m.totals[a.Key] = m.totals[a.Key].Plus(counts)
	m.enqueue(dayKey{a.Began.UTC().Truncate(24 * time.Hour), a.Key}, counts)
	m.mu.Unlock()
	m.durations.WithLabelValues(a.Provider).Observe(time.Since(a.Began).Seconds())
}

func (m *Meter) enqueue(key dayKey, counts Counts) {
	m.pending[key] = m.pending[key].Plus(counts)
	if m.timer == nil && !m.closed {
		m.timer = time.AfterFunc(FlushDelay, func() {
			if err := m.flush(); err != nil {
				m.log.Error("usage could not be stored, and is kept for another try", "error", err)
			}
		})
	}
}

func (m *Meter) flush() error {
	m.writing.Lock()
	defer m.writing.Unlock()
	m.mu.Lock()
	batch := m.pending
	m.pending, m.timer = map[dayKey]Counts{}, nil
	m.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	err := m.connect()
	if err == nil {
		err = write(m.db, batch)
	}
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for key, counts := range batch {
			m.enqueue(key, counts)
		}
	}
	return err
}

// Close stores what is still in memory.
func (m *Meter) Close() error {
	m.mu.Lock()
	if m.closed = true; m.timer != nil {
		m.timer.Stop()
	}
	m.mu.Unlock()
	err := m.flush()
	m.writing.Lock()
	defer m.writing.Unlock()
	if m.db != nil {
		err = errors.Join(err, m.db.Close())
		m.db = nil
	}
	return err
}
