// Package wire knows as much of the three model protocols as forwarding needs: how a stream
// begins and ends, where token counts are, and what an error looks like.
package wire

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Protocol is a family of endpoints, under its name in the config.
type Protocol string

// The protocols that the gateway forwards.
const (
	Chat      Protocol = "chat"      // OpenAI's chat completions, completions and embeddings
	Responses Protocol = "responses" // OpenAI's Responses
	Messages  Protocol = "messages"  // Anthropic's Messages
)

// Tokens is what one request used.
type Tokens struct {
	Input  int64 // cached ones included
	Cached int64
	Output int64
}

// merge takes in a usage object of any protocol. Streams repeat their running totals.
func (t *Tokens) merge(usage gjson.Result) {
	var seen Tokens
	usage.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			seen.Input = max(seen.Input, value.Int())
		case "completion_tokens", "output_tokens":
			seen.Output = max(seen.Output, value.Int())
		case "prompt_tokens_details", "input_tokens_details":
			seen.Cached = max(seen.Cached, value.Get("cached_tokens").Int())
		case "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens":
			seen.Cached = max(seen.Cached, value.Int())
		}
		return true
	})
	if !usage.Get("prompt_tokens").Exists() { // Messages leaves the cache out of its input
		seen.Input += usage.Get("cache_read_input_tokens").Int() + usage.Get("cache_creation_input_tokens").Int()
	}
	*t = Tokens{max(t.Input, seen.Input), max(t.Cached, seen.Cached), max(t.Output, seen.Output)}
}

// TokensIn reads the counts of an answer that was not streamed.
func TokensIn(body []byte) (tokens Tokens) {
	tokens.merge(gjson.GetBytes(body, "usage"))
	return tokens
}

// ErrorIn returns the message of the error that an answer or an event reports, if it does.
func ErrorIn(body []byte) (message string, found bool) {
	if !mayHold(body, errorKey) {
		return "", false
	}
	problem := gjson.GetBytes(body, "error")
	if message := problem.Get("message").Str; message != "" {
		return message, true
	}
	return problem.String(), problem.Str != "" || len(problem.Map()) > 0
}

// The ends of keys, each from a letter that is rare in the rest of a chunk.
const errorKey, finishKey, usageKey = `rror"`, `_reason"`, `usage"`

// mayHold is a quick test, with false positives, for a key that ends in suffix and is not null.
func mayHold(data []byte, suffix string) bool {
	for {
		_, rest, found := bytes.Cut(data, []byte(suffix))
		if !found {
			return false
		}
		if !bytes.HasPrefix(rest, []byte(":null")) && !bytes.HasPrefix(rest, []byte(": null")) {
			return true
		}
		data = rest
	}
}
