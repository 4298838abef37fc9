package commands

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/sessions"
)

// An id begins with a digit, so that the first word of a reason is never taken for one.
var approvalID = regexp.MustCompile(`^[2-7][a-z2-7]{5}$`)

// NewApprovalID returns an id that is short enough to type.
func NewApprovalID() string {
	text := strings.ToLower(rand.Text())
	return string('2'+text[0]%6) + text[1:6]
}

func approve(r *Request, args string) Reply {
	return r.decide("approve", strings.ToLower(args), adapters.Decision{Allowed: true})
}

func deny(r *Request, args string) Reply {
	id, reason := cutWord(args)
	if id = strings.ToLower(id); !approvalID.MatchString(id) {
		id, reason = "", args
	}
	return r.decide("deny", id, adapters.Decision{Reason: reason})
}

func (r *Request) decide(command, id string, decision adapters.Decision) Reply {
	waiting := r.Tx.Approvals()
	if id == "" {
		switch mine := only(waiting, func(a sessions.Approval) bool { return a.Owner == r.From.Owner }); len(mine) {
		case 0:
			return refuse("Nothing is waiting for your approval.")
		case 1:
			if id = mine[0].ID; decision.Allowed && r.isHeldUp(id) {
				return refuse("Nothing was approved, because the request had not reached you yet. Once you have read it, send `!approve %s`.", id)
			}
		default:
			lines := []string{"Several requests are waiting. Say which:", ""}
			for _, request := range mine {
				lines = append(lines, fmt.Sprintf("- `!%s %s`: %s", command, request.ID, markup.Escape(request.Agent+" wants to "+request.Action)))
			}
			return refuse("%s", strings.Join(lines, "\n"))
		}
	}
	at := slices.IndexFunc(waiting, func(a sessions.Approval) bool { return a.ID == id })
	switch {
	case !approvalID.MatchString(id):
		return misused(command)
	case at < 0:
		return refuse("Expired: that request is no longer waiting.")
	case waiting[at].Identity != r.From.Identity:
		return refuse("Not yours: that request is for someone else to answer.")
	}
	r.Router.Decide(r.Tx, id, decision)
	if decision.Allowed {
		return say("Allowed, once.")
	}
	return say("Denied.")
}

// isHeldUp reports whether a request's prompt is stuck in the outbox. Someone who gets no
// response repeats their !approve, which must not allow the agent's next request unread.
func (r *Request) isHeldUp(approval string) bool {
	owed := r.Tx.DeliveriesOf(r.From.Owner)
	at := slices.IndexFunc(owed, func(d sessions.Delivery) bool { return d.About.Approval == approval })
	return at >= 0 && (owed[at].Fault != "" ||
		slices.ContainsFunc(owed[:at], func(d sessions.Delivery) bool { return !d.Refused && d.To == owed[at].To }))
}
