package telegram

import "sync"

const generationSize = 2000

// recent is a map of bounded size, which keeps at least the last generationSize keys put in it.
type recent[V any] struct {
	mu         sync.Mutex
	young, old map[string]V
}

func newRecent[V any]() *recent[V] { return &recent[V]{young: map[string]V{}} }

func (r *recent[V]) put(key string, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.young) >= generationSize {
		r.young, r.old = map[string]V{}, r.young
	}
	r.young[key] = value
}

func (r *recent[V]) get(key string) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok = r.young[key]; !ok {
		value, ok = r.old[key]
	}
	return value, ok
}
