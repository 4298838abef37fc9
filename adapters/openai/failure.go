package openai

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/adapters"
)

func refusal(sentence string, cause error) error {
	return &adapters.Failure{Class: adapters.Refused, Sentence: sentence, Cause: cause}
}

// rejects reports whether the server refused the request because of field.
func (c *call) rejects(err error, field string) bool {
	return err != nil && c.response != nil && c.response.StatusCode/100 == 4 && strings.Contains(err.Error(), field)
}

func (c *call) failure(err error) error {
	class, sentence := c.explain(err)
	return &adapters.Failure{Class: class, Sentence: sentence, Cause: err}
}

func (c *call) explain(err error) (adapters.Class, string) {
	if errors.Is(err, goopenai.ErrChatCompletionInvalidModel) {
		return adapters.Refused, "That model does not chat. Choose another."
	}
	if c.response == nil {
		return adapters.Unavailable, "Its server cannot be reached. Try again later."
	}
	status, code, said := c.response.StatusCode, "", ""
	reported, isReported := errors.AsType[*goopenai.APIError](err)
	if isReported {
		code, said = fmt.Sprint(reported.Type, " ", reported.Code), fmt.Sprintf(" It said: %.300s", reported.Message)
		if inStream, ok := reported.Code.(int); ok && status == http.StatusOK {
			status = inStream
		}
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		// What the server said is left out, since it may quote the key.
		return adapters.NotLoggedIn, fmt.Sprintf("Its server refused the API key (HTTP %d). The operator should check api_key.", status)
	case status == http.StatusPaymentRequired, strings.Contains(code, "insufficient_quota"):
		return adapters.RateLimited, "Its account has run out of credit or quota."
	case status == http.StatusTooManyRequests, strings.Contains(code, "rate_limit"):
		return adapters.RateLimited, "It has reached a rate limit. " + retryAdvice(c.response.Header)
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return adapters.Unavailable, fmt.Sprintf("Its server failed (HTTP %d). %s", status, retryAdvice(c.response.Header))
	case status == http.StatusRequestEntityTooLarge, strings.Contains(code, "context"):
		return adapters.Refused, "The conversation is too long for this model. Send less, or start afresh with !new."
	case status >= http.StatusMultipleChoices:
		return adapters.Refused, fmt.Sprintf("Its server refused the request (HTTP %d).%s", status, said)
	case isReported, c.text.Len() > 0, strings.HasPrefix(c.response.Header.Get("Content-Type"), "text/event-stream"):
		return adapters.Crashed, "Its answer broke off before the end. Send !retry to ask again." + said
	default:
		return adapters.Unavailable, "Its server did not answer with a chat completion. The operator should check endpoint."
	}
}

// retryAdvice says when the limit resets, if the server told us.
func retryAdvice(header http.Header) string {
	var wait time.Duration
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		wait = time.Duration(seconds * float64(time.Second))
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		wait = time.Until(at)
	} else {
		for _, limit := range []string{"Requests", "Tokens"} {
			reset, _ := time.ParseDuration(header.Get("X-Ratelimit-Reset-" + limit))
			wait = max(wait, reset)
		}
	}
	if wait <= 0 {
		return "Try again later."
	}
	return fmt.Sprintf("Try again in %s.", (wait + time.Second - 1).Truncate(time.Second))
}
