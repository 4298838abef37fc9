package upstream

import (
	"net/http"
	"strings"
)

// Request headers pass by name, because any other might carry the caller's key, or choose the
// account, model or address that ours is used for.
var passedPrefixes = []string{
	"User-Agent", "Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "Idempotency-Key", "X-Request-Id",
	"X-Stainless-", "X-App", "X-Claude-", "X-Codex-", "X-Openai-", "X-Msh-", "X-Client-Request-Id",
	"Originator", "Session_id", "Session-Id", "Thread-Id", "Http-Referer", "X-Title",
	"Helicone-Property-", "Helicone-Session-",
}

// RequestHeaders picks the client's headers that a provider should see.
func RequestHeaders(from http.Header, contentType string) http.Header {
	to := http.Header{"Content-Type": {contentType}}
	for name, values := range from {
		for _, prefix := range passedPrefixes {
			if strings.HasPrefix(name, prefix) {
				to[name] = values
				break
			}
		}
	}
	return to
}

// CopyResponseHeaders passes on all of a provider's headers but those that describe its
// connection or its site.
func CopyResponseHeaders(to, from http.Header) {
	for name, values := range from {
		switch name {
		case "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer", "Upgrade", "Content-Length", "Proxy-Authenticate",
			"Set-Cookie", "Alt-Svc", "Strict-Transport-Security", "Server", "Location":
		default:
			if !strings.HasPrefix(name, "Access-Control-") {
				to[name] = values
			}
		}
	}
}
