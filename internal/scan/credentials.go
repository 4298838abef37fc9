package scan

import (
	"bytes"
	"math"
	"regexp"
	"sync"
)

// Each pattern starts with a literal, which regexp finds quickly.
var credentialShapes = sync.OnceValue(func() map[*regexp.Regexp]string {
	return map[*regexp.Regexp]string{
		regexp.MustCompile(`-----BEGIN[ +][A-Z +]*PRIVATE[ +]KEY`):     "a private key",
		regexp.MustCompile(`AKIA[A-Z2-7]{16}\b`):                       "an AWS key",
		regexp.MustCompile(`gh[pousr]_[A-Za-z0-9]{36}`):                "a GitHub token",
		regexp.MustCompile(`github_pat_\w{50}`):                        "a GitHub token",
		regexp.MustCompile(`xox[abpr]-\d[\w-]{20}`):                    "a Slack token",
		regexp.MustCompile(`sk-(?:(?:ant|proj)-[\w-]{40}|\w{40})`):     "a model provider's key",
		regexp.MustCompile(`AGE-SECRET-KEY-1[A-Z0-9]{50}`):             "an age key",
		regexp.MustCompile(`root:[^:\s]*:0:0:[^:\n]*:/root:/[a-z/]+h`): "a password file",
	}
})

var credentialLabel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(key|secret|token|password|passwd|credential)s?["'\\ ]*[:=]["'\\ ]*$`)
})

// findCredential names a kind of credential that text holds, or returns "".
func findCredential(text []byte) string {
	for shape, kind := range credentialShapes() {
		if shape.Match(text) {
			return kind
		}
	}
	// Hashes and ids look random too, so a random string counts only under a telling label.
	const minLength, minBitsPerByte, labelLength = 24, 4.1, 24
	for start := 0; start < len(text); start++ {
		end := base64End(text, start)
		if end-start >= minLength && entropy(text[start:end]) >= minBitsPerByte && bytes.ContainsAny(text[start:end], "0123456789") &&
			credentialLabel().Match(text[max(0, start-labelLength):start]) {
			return "a random string that is labelled as a credential"
		}
		start = end
	}
	return ""
}

func entropy(text []byte) (bits float64) {
	var counts [256]int
	for _, c := range text {
		counts[c]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(text))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
