package local

import (
	"time"

	"github.com/calciforge/calciforge/adapters"
)

// retryBudget is how long a program may go on retrying one request to its model.
const retryBudget = 10 * time.Second

// Retries follows a program's reports that it will try a request again, which it would do for minutes.
type Retries struct {
	since time.Time
}

// GiveUp reports whether to end the turn now, and otherwise shows that it is waiting. attempt
// counts a request's retries from 1, and wait is the pause before this one, if known.
func (r *Retries) GiveUp(events adapters.Events, class adapters.Class, attempt int, wait time.Duration) bool {
	if attempt == 1 || r.since.IsZero() {
		r.since = time.Now()
	}
	// One retry lets a program renew an expired login.
	if class == adapters.RateLimited || class == adapters.NotLoggedIn && attempt > 1 || time.Since(r.since)+wait > retryBudget {
		return true
	}
	events.Tool("retrying its model service")
	return false
}
