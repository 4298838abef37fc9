package acp

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// ACP has no message for a failing model, so each agent reports one in its own way.

// maxErrorReply is the longest reply that may be an error message.
const maxErrorReply = 600

var (
	// errorReply matches the whole of a reply in which an agent passes on its model's failure.
	errorReply = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^((Failed to authenticate\. )?API Error: |exceeded retry limit, |unexpected status \d{3} |` +
			`stream disconnected before completion|You.ve hit your \w* ?limit|Claude AI usage limit reached|(Not logged in|Invalid API key) · ).*\s*$`)
	})
	kimiRetry = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\s*Model request failed; retrying \(attempt \d+\) · (?:in (\d+)s|immediately) · (.*)\s*$`)
	})
)

func isErrorReply(text string) bool {
	return len(text) <= maxErrorReply && errorReply().MatchString(text)
}

// isRetryReport takes Kimi's report, which comes as if it were part of the reply. It needs r.mu.
func (r *run) isRetryReport(text string) bool {
	match := kimiRetry().FindStringSubmatch(text)
	if match != nil {
		seconds, _ := strconv.Atoi(match[1])
		r.retrying(strings.ReplaceAll(match[2], " · ", "\n"), time.Duration(seconds)*time.Second)
	}
	return match != nil
}

func (r *run) claudeMessage(message gjson.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session != nil && message.Get("subtype").Str == "api_retry" {
		wait := time.Duration(message.Get("retry_delay_ms").Int()) * time.Millisecond
		r.retrying(message.Get("error").Str+", status "+message.Get("error_status").Raw, wait)
	}
}

// retrying ends the turn if the agent is about to wait long for its model. It needs r.mu.
func (r *run) retrying(report string, wait time.Duration) {
	r.retried++
	if failure := r.agent.program.RetryFailure(&r.retries, r.events, report, r.retried, wait); failure != nil {
		r.giveUp(failure)
	}
}
