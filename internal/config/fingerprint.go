package config

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
)

// Fingerprint is equal for two loads of a table if its keys, all of them unless some are given,
// have the same values and lead to the same secrets. Call it once the table is decoded.
func (t *Table) Fingerprint(keys ...string) string {
	if t == nil {
		return ""
	}
	digest := sha256.New()
	t.describe(digest, keys)
	return string(digest.Sum(nil))
}

func (t *Table) describe(w io.Writer, keys []string) {
	if keys == nil {
		keys = slices.Sorted(maps.Keys(t.values))
		fmt.Fprintf(w, "%q", slices.Sorted(slices.Values(t.resolved)))
	}
	for _, key := range keys {
		fmt.Fprintf(w, "%q %#v", key, t.values[key])
		for _, child := range t.children[key] {
			child.describe(w, nil)
		}
	}
}
