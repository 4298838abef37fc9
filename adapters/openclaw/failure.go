package openclaw

import (
	"context"
	"errors"
	"fmt"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/callback"
)

var errUnreachable = errors.New("cannot reach OpenClaw")

func fail(class adapters.Class, cause error, format string, args ...any) *adapters.Failure {
	return &adapters.Failure{Class: class, Sentence: fmt.Sprintf(format, args...), Cause: cause}
}

// unreachable is the failure of a request that was never sent.
func unreachable(cause error) *adapters.Failure {
	return fail(adapters.Unavailable, fmt.Errorf("%w: %w", errUnreachable, cause),
		"OpenClaw cannot be reached. Check that its gateway is running at the agent's endpoint.")
}

func isUnreachable(err error) bool { return errors.Is(err, errUnreachable) }

func unreadableFile(cause error) *adapters.Failure {
	return fail(adapters.Refused, cause, "An attached file can no longer be read. Send it again.")
}

func notDetached(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fail(adapters.Crashed, cause, "The message could not be recorded, so OpenClaw was not given it.")
}

// reported is a failure in OpenClaw's own words.
func reported(class adapters.Class, problem string) *adapters.Failure {
	failure := callback.Reported(problem)
	failure.Class = class
	return failure
}
