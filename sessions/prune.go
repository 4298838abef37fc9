package sessions

import (
	"context"
	"time"
)

// Receipts hold only ids, and outlast the week of history that a channel may read again.
const (
	pruneReceipts = `DELETE FROM received WHERE id IN (SELECT id FROM received ORDER BY id LIMIT 500) AND at <= ?`
	minReceiptAge = 8 * 24 * time.Hour
)

// Each statement looks at a bounded batch of the oldest rows, so that pruning never holds up a message for long.
var pruning = []string{
	`DELETE FROM turns WHERE id IN (SELECT id FROM turns ORDER BY id LIMIT 500) AND ended_at BETWEEN 1 AND ?`,
	`DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE refused AND created_at <= ? LIMIT 500)`,
	pruneReceipts,
	`DELETE FROM sent WHERE id IN (SELECT id FROM sent ORDER BY id LIMIT 500) AND at <= ?`,
	`DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE one_off AND created_at <= ?
		AND NOT EXISTS (SELECT 1 FROM turns WHERE session = sessions.id) LIMIT 500)`,
}

// Prune deletes the transcripts that are older than age. Sessions, open turns and messages
// that can still be delivered are kept.
func (s *Store) Prune(ctx context.Context, age time.Duration) error {
	for _, statement := range pruning {
		age := age
		if statement == pruneReceipts {
			age = max(age, minReceiptAge)
		}
		for deleted := int64(1); deleted > 0 && ctx.Err() == nil; {
			if err := s.Do(func(tx *Tx) { deleted = tx.exec(statement, int64(tx.now.Add(-age))) }); err != nil {
				return err
			}
		}
	}
	return nil
}
