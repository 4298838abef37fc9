// Package shell writes words for a POSIX shell.
package shell

import "strings"

// Quote joins words so that a shell reads each as one word, and expands nothing in it.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
