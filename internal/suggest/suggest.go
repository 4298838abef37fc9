// Package suggest finds what a mistyped word was meant to be.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxEdits = 2

// Nearest returns the first of the closest candidates within two edits of word.
func Nearest(word string, candidates []string) (string, bool) {
	word = strings.ToLower(word)
	best, fewest := "", maxEdits+1
	for _, candidate := range candidates {
		if len(word) > len(candidate)+4*maxEdits {
			continue
		}
		if edits := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best, best != ""
}

// Hint is Nearest as the end of a sentence, or "" when nothing is near.
func Hint(word string, candidates []string) string {
	if nearest, ok := Nearest(word, candidates); ok {
		return `; did you mean "` + nearest + `"?`
	}
	return ""
}
