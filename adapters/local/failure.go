package local

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/process"
)

const maxQuoted = 300

// pattern compiles on first use, since every keeper pays for what runs at start-up.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// status matches an HTTP status, but not the same digits in an address or a stack trace.
func status(codes string) string {
	return `(?:^|(?:status|code|error|http)\W{1,3})(?:` + codes + `)\b`
}

var (
	signs = []struct {
		class adapters.Class
		sign  func() *regexp.Regexp
	}{
		{adapters.RateLimited, pattern(`(?im)rate[ _.-]?limit|usage[ _]?limit|too many requests|hit your \w* ?limit|limit reached|quota|credit balance|insufficient[ _]balance|` + status(`429`))},
		{adapters.NotLoggedIn, pattern(`(?im)not logged in|unauthori[sz]ed|authenticat\w+[ _](required|failed|error)|failed to authenticate|auth_error|invalid[ _](x-)?api[ _-]key|incorrect api key|no model configured|(run|use) \W?(\w+ |/)login|log ?in (again|required)|token (has )?expired|` + status(`401`))},
		{adapters.Unavailable, pattern(`(?im)overloaded|high demand|service unavailable|bad gateway|internal server error|connection[ _](refused|reset|error|failed)|econnre|enotfound|etimedout|unable to connect|fetch failed|error sending request|stream disconnected|` + status(`5\d\d`))},
	}
	resetPhrase = pattern(`(?i)(?:try again|resets?|retry) ((?:at|in|on|after) )?((?:\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\w*,? \d)(?:[\w :,+/()-]|\.\d){0,50})`)
	resetEpoch  = pattern(`(?i)(?:\||resets_?at\W{1,3})(\d{10})\b`)
	resetDelay  = pattern(`(?i)(?:retry-after|resets_in_seconds)\W{1,3}(\d{1,7})\b`)
	pathInText  = pattern(`(^|[\s"'(=\x60])(?:file://|~)?/[^\s"')\x60]*/[^\s"')\x60]*`)
)

// Classify says what an agent's error text is about. It is Refused if the text shows nothing more.
func Classify(text string) adapters.Class {
	for _, known := range signs {
		if known.sign().MatchString(text) {
			return known.class
		}
	}
	return adapters.Refused
}

// Failure explains an error that the agent reported in words.
func (p *Program) Failure(text string) *adapters.Failure { return p.FailureOf(Classify(text), text) }

// FailureOf is Failure for an error whose class the protocol gave.
func (p *Program) FailureOf(class adapters.Class, text string) *adapters.Failure {
	failure := &adapters.Failure{Class: class, Cause: errors.New(text)}
	switch class {
	case adapters.RateLimited:
		failure.Sentence = "It has reached a rate or usage limit. Try again " + resetTime(text) + "."
	case adapters.NotLoggedIn:
		failure.Sentence = "It is not logged in, or its key was refused."
		if p.Vendor.LoginArgs != nil {
			failure.Sentence += " On its machine, run: " + p.loginCommand()
		}
	case adapters.Unavailable:
		failure.Sentence = "Its model service cannot be reached, or is failing. Try again later."
	default:
		failure.Sentence = "It reported an error: " + Quote(p.Host.Config.Secrets.Hide(text))
	}
	return failure
}

// RetryFailure takes an agent's report that it will try its model again after wait. It returns
// nil, or the *adapters.Failure with which to give up.
func (p *Program) RetryFailure(retries *Retries, events adapters.Events, report string, attempt int, wait time.Duration) error {
	class := Classify(report)
	if class == adapters.Refused {
		class = adapters.Unavailable
	}
	if !retries.GiveUp(events, class, attempt, wait) {
		return nil
	}
	if wait > time.Second { // a shorter one is the program's own choice, and not the service's
		report += fmt.Sprintf(", retry-after: %.0f", wait.Seconds())
	}
	return p.FailureOf(class, report)
}

// ExitFailure explains a program that ended without an answer. reported is any error text
// that it gave elsewhere than on stderr.
func (p *Program) ExitFailure(exit Exit, reported string) *adapters.Failure {
	cause := fmt.Errorf("exit code %d: %s", exit.Code, strings.TrimSpace(reported+"\n"+exit.Stderr))
	failure := &adapters.Failure{Class: adapters.Crashed}
	switch {
	case reported != "":
		failure = p.Failure(reported)
	case exit.Code > 128 && exit.Code < 160:
		failure.Sentence = fmt.Sprintf("Its program was ended by a signal (%v) before it answered.", syscall.Signal(exit.Code-128))
	case Classify(exit.Stderr) != adapters.Refused:
		failure = p.Failure(exit.Stderr)
	case exit.Code == 127:
		return notInstalled(cause)
	default:
		failure.Sentence = fmt.Sprintf("Its program exited with code %d before it answered. The log has the details.", exit.Code)
	}
	failure.Cause = cause
	return failure
}

// StartFailure turns an error from the pool into what Agent.Run returns.
func (p *Program) StartFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		return failure
	}
	if errors.Is(err, process.ErrNotInstalled) {
		return notInstalled(err)
	}
	return &adapters.Failure{Class: adapters.Crashed, Sentence: "Its program could not be started. The log has the details.", Cause: err}
}

func notInstalled(cause error) *adapters.Failure {
	return &adapters.Failure{
		Class: adapters.NotInstalled, Cause: cause,
		Sentence: "Its program is not installed, or cannot be run. Install it, or set command in the agent's config.",
	}
}

// resetTime completes "Try again ...".
func resetTime(text string) string {
	if match := resetEpoch().FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64)
		return time.Unix(seconds, 0).Format("at 15:04 MST on 2 January")
	}
	if match := resetPhrase().FindStringSubmatch(text); match != nil {
		if match[1] == "" {
			match[1] = "at "
		}
		return match[1] + strings.TrimRight(match[2], " ,:(-")
	}
	if match := resetDelay().FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		return "in " + (time.Duration(seconds) * time.Second).String()
	}
	return "later"
}

// Quote makes an agent's words fit for chat: one short line, without paths.
func Quote(text string) string {
	text = pathInText().ReplaceAllString(text[:min(len(text), 8*maxQuoted)], "$1[path]")
	if text = strings.Join(strings.Fields(text), " "); len(text) > maxQuoted {
		text = text[:maxQuoted] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
