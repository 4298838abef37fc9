package router

import (
	"fmt"
	"time"
	"unicode/utf16"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/markup"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/sessions"
)

// partsWindow is how long an album, or a paste that the client split, waits for its next part.
const partsWindow = 1200 * time.Millisecond

// accept acts on a new message from a known person.
func (r *Router) accept(request *commands.Request, can channels.Capabilities) {
	tx, message := request.Tx, request.Message
	switch {
	case message.Unhandled != "":
		r.reply(request, commands.Reply{Text: markup.Escape(message.Unhandled), Failed: true})
	case len(message.Text) > channels.MaxTextSize:
		r.reply(request, commands.Reply{Text: channels.TextTooLong, Failed: true})
	case !continueHeld(request, can):
		request.Draft.Origin = request.From
		addPart(tx, &request.Draft, message, can)
		reply := request.Dispatch()
		if len(message.Files) > 0 && !reply.Failed && !request.TookFiles() {
			r.Notify(tx, request.From, "That command takes no files, so no agent got yours. Send them again with a prompt.")
		}
		r.reply(request, reply)
	}
}

// addPart gives turn the message's files, and holds it back if another part may follow.
func addPart(tx *sessions.Tx, turn *sessions.Turn, message channels.Incoming, can channels.Capabilities) {
	if len(message.Files) > 0 {
		turn.Remote, turn.FileChannel = append(turn.Remote, message.Files...), turn.Channel
	}
	turn.Album, turn.HeldUntil, turn.Seam = message.Album, 0, ""
	if message.Album == "" && !message.Full {
		return
	}
	turn.HeldUntil = tx.Now().Add(partsWindow)
	// A client that cuts short of the limit does so at white space, and drops it.
	if len(utf16.Encode([]rune(message.Text))) < can.Text.MaxLength {
		turn.Seam = "\n"
	}
}

// continueHeld adds the message to the turns that wait for it, and reports whether there were any.
func continueHeld(request *commands.Request, can channels.Capabilities) (continued bool) {
	tx, message := request.Tx, request.Message
	if _, held := tx.Backlog(request.From.Identity); !held || commands.IsCommand(message.Text) {
		return false
	}
	for _, turn := range tx.OpenTurns(request.From.Owner) {
		sameAlbum := message.Album != "" && turn.Album == message.Album
		samePaste := message.Album == "" && turn.Album == "" && tx.Now() < turn.HeldUntil
		fits := len(turn.Prompt)+len(message.Text) <= channels.MaxTextSize
		if turn.State != sessions.Queued || turn.Conversation != request.From.Conversation || !fits || !sameAlbum && !samePaste {
			continue
		}
		if turn.Prompt != "" && message.Text != "" {
			turn.Prompt += turn.Seam
		}
		turn.Prompt += message.Text
		addPart(tx, &turn, message, can)
		tx.SaveTurn(turn)
		continued = true
	}
	return continued
}

// reply posts a command's answer.
func (r *Router) reply(request *commands.Request, reply commands.Reply) {
	if reply.Later != nil {
		r.replyLater(request, reply)
	} else if reply.Text != "" {
		r.courier.Post(request.Tx, request.From.Owner, r.commandAnswer(request.From, reply))
	}
}

func (r *Router) commandAnswer(to sessions.Origin, reply commands.Reply) sessions.Message {
	message := r.message(to, reply.Text)
	message.Buttons, message.About.Outcome, message.About.Last = reply.Menu, channels.Answered, true
	if reply.Failed {
		message.About.Outcome = channels.Failed
	}
	return message
}

// replyLater runs a slow command. Until it ends, the outbox holds the answer for a crash.
func (r *Router) replyLater(request *commands.Request, reply commands.Reply) {
	cutShort := commands.Reply{Text: "A restart interrupted your command. Send it again.", Failed: true}
	standIn := request.Tx.AddDelivery(request.From.Owner, r.commandAnswer(request.From, cutShort))
	request.Tx.AfterCommit(func() {
		r.chores.Go(func() {
			rest := reply.Later(r.working)
			if r.working.Err() != nil {
				return
			}
			r.persist(func(tx *sessions.Tx) {
				tx.RemoveDelivery(standIn.ID)
				r.reply(request, request.Resume(tx, rest))
			})
		})
	})
}

func (r *Router) message(to sessions.Origin, text string) sessions.Message {
	return sessions.Message{To: to.Conversation, Text: r.clean(text), About: channels.About{Source: to.Source, Identity: to.Identity}}
}

// Notify tells the person something along the way.
func (r *Router) Notify(tx *sessions.Tx, to sessions.Origin, text string) {
	r.courier.Post(tx, to.Owner, r.message(to, text))
}

// Resend posts a refused message again, in answer to another.
func (r *Router) Resend(tx *sessions.Tx, to sessions.Origin, refused sessions.Delivery, last bool) {
	tx.RemoveDelivery(refused.ID)
	message := refused.Message
	message.To, message.About.Source, message.About.Last = to.Conversation, to.Source, last
	r.courier.Post(tx, to.Owner, message)
}

// Submit queues turns. Past the identity's limit they are stored as failed, so that !retry has them.
func (r *Router) Submit(tx *sessions.Tx, turns ...sessions.Turn) {
	queued, _ := tx.Backlog(turns[0].Identity)
	for i := range turns {
		tx.AddTurn(&turns[i])
	}
	for _, turn := range turns {
		if queued < r.cast().Config.Limits.MaxQueuedPerIdentity {
			r.launch(tx, turn, queued == 0)
			continue
		}
		r.end(tx, turn, failed(queueFull, fmt.Sprintf("Your queue is full, with %s waiting, so this one was not run. Send !queue to see them.",
			commands.Count(queued, "message"))))
	}
}

// Stop ends a queued turn at once, and has a running one halted.
func (r *Router) Stop(tx *sessions.Tx, turn sessions.Turn) {
	if _, heard := r.cast().inboxes[turn.Channel]; turn.State == sessions.Queued || !heard {
		r.end(tx, turn, ending{outcome: channels.Stopped, sentence: "Dropped before it ran."})
	}
	if turn.State == sessions.Queued {
		tx.AfterCommit(func() { r.lanes.drop(turn.ID) })
	}
	tx.AfterCommit(func() { r.lanes.cancel(turn.ID, adapters.ErrStopped) })
}
