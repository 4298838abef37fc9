// Package recent remembers a bounded number of things.
package recent

import "sync"

const generationSize = 2000

// Map is a map of bounded size, which keeps at least the last generationSize keys put in it.
type Map[V any] struct {
	mu         sync.Mutex
	young, old map[string]V
}

// New returns an empty Map.
func New[V any]() *Map[V] { return &Map[V]{young: map[string]V{}} }

// Put remembers a value.
func (r *Map[V]) Put(key string, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.young) >= generationSize {
		r.young, r.old = map[string]V{}, r.young
	}
	r.young[key] = value
}

// Get returns the value of a key that is still remembered.
func (r *Map[V]) Get(key string) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok = r.young[key]; !ok {
		value, ok = r.old[key]
	}
	return value, ok
}
