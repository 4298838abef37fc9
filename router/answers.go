package router

import (
	"context"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/sessions"
)

// answers takes the answers to turns that run elsewhere.
type answers struct{ *Router }

var _ adapters.Answers = answers{}

func (a answers) Unanswered(_ context.Context, agent, handle string) (ids []string, err error) {
	err = a.store.Do(func(tx *sessions.Tx) { ids = tx.Unanswered(agent, handle) })
	return ids, err
}

func (a answers) Settle(_ context.Context, agent, turnID string, result adapters.Result, failure *adapters.Failure) (settled bool, err error) {
	outcome := answered(result)
	if failure != nil {
		a.log.Warn("a detached turn failed", "agent", agent, "class", failure.Class, "error", failure)
		outcome = failed(failure.Class, failure.Sentence)
	}
	err = a.store.Do(func(tx *sessions.Tx) {
		var turn sessions.Turn
		if turn, settled = tx.UnansweredTurn(agent, turnID); !settled {
			return
		}
		if outcome.late = turn.State != sessions.Running; outcome.late && failure != nil {
			tx.ForgetHandle(turn.ID) // the person already knows that it gave no answer
			return
		}
		tx.ReopenTurn(turn.ID)
		a.end(tx, turn, outcome)
		tx.AfterCommit(func() { a.lanes.cancel(turn.ID, adapters.ErrSettled) })
	})
	return settled && err == nil, err
}
