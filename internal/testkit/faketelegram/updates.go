package faketelegram

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

const maxBatch = 100

type update struct {
	id   int64
	kind string
	body object
}

// queue holds the updates that the bot has not confirmed.
type queue struct {
	updates []update
	next    int64
	allowed []string // empty for all kinds
	poller  int      // counts polls, of which only the newest may wait
	changed signal
}

func (q *queue) push(kind string, body object) {
	if len(q.allowed) == 0 || slices.Contains(q.allowed, kind) {
		q.updates = append(q.updates, update{q.next, kind, body})
		q.next++
		q.changed.fire()
	}
}

// Pending counts the updates that the bot has not confirmed with a later offset.
func (s *Server) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue.updates)
}

// Redeliver queues what a person sent once more, even if the bot has confirmed it.
func (s *Server) Redeliver(sent Sent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.push(sent.kind, sent.body)
}

// RestartUpdateIDs numbers updates from first, as Telegram does after a week without any.
func (s *Server) RestartUpdateIDs(first int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.next = first
}

func (s *Server) getUpdates(ctx context.Context, c call) (any, *Fault) {
	limit := int(c.number("limit"))
	if limit < 1 || limit > maxBatch {
		limit = maxBatch
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(c.number("timeout"))*time.Second)
	defer cancel()

	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queue
	if kinds, ok := c.values["allowed_updates"]; ok && json.Unmarshal([]byte(kinds), &q.allowed) != nil {
		return nil, BadRequest("can't parse allowed_updates")
	}
	q.poller++
	q.changed.fire()
	for me, offset := q.poller, c.number("offset"); ; {
		if q.poller != me {
			return nil, &Conflict
		}
		for len(q.updates) > 0 && q.updates[0].id < offset {
			q.updates = q.updates[1:]
			s.changed.fire()
		}
		if len(q.updates) > 0 || ctx.Err() != nil {
			break
		}
		changed := q.changed.wait()
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if len(s.faults["getUpdates"]) > 0 {
			return []object{}, nil // so that the next poll meets the fault
		}
	}
	batch := []object{}
	for _, u := range q.updates[:min(limit, len(q.updates))] {
		batch = append(batch, object{"update_id": u.id, u.kind: u.body})
	}
	return batch, nil
}
