package fakemodel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// maxEcho is how many characters of a prompt come back.
const maxEcho = 2000

// reply is an answer on its way: a tool call, or else text.
type reply struct {
	ctx     context.Context
	w       http.ResponseWriter
	request Request
	script  script

	id   string
	call *call
	text string
}

func newReply(ctx context.Context, w http.ResponseWriter, request Request, s script) *reply {
	r := &reply{ctx: ctx, w: w, request: request, script: s, id: rand.Text()}
	switch done := len(request.Results); {
	case done < len(s.steps):
		r.call = s.steps[done].call(request)
	case s.has("SAY"):
		r.text = s.options["SAY"]
	case done > 0:
		r.text = "TOOL_RESULT[" + strings.Join(request.Results, "\n") + "]"
	default:
		r.text = fmt.Sprintf("ECHO[%.*s] prior=%d images=%d", maxEcho, strings.TrimSpace(request.Prompt), request.Prior, request.Images)
	}
	return r
}

// stream passes the text to emit in pieces, and returns all of it.
func (r *reply) stream(emit func(piece string)) string {
	ticks, burst := 4*r.script.number("SLOW"), r.script.number("BURST")
	for range ticks {
		emit("tick ")
		select {
		case <-r.ctx.Done():
			panic(http.ErrAbortHandler)
		case <-time.After(time.Second / 4):
		}
	}
	for range burst {
		emit("x ")
	}
	for piece := range strings.SplitAfterSeq(r.text, " ") {
		emit(piece)
	}
	if r.script.has("DROP") {
		panic(http.ErrAbortHandler)
	}
	return strings.Repeat("tick ", ticks) + strings.Repeat("x ", burst) + r.text
}

// event sends a named server-sent event, if the request asked for a stream.
func (r *reply) event(name string, fields object) {
	fields["type"] = name
	r.send("event: "+name+"\n", fields)
}

func (r *reply) send(header string, fields object) {
	if !r.request.Stream {
		return
	}
	data, _ := json.Marshal(fields)
	r.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(r.w, "%sdata: %s\n\n", header, data)
	_ = http.NewResponseController(r.w).Flush()
}

// finish sends the whole answer, if the request did not ask for a stream.
func (r *reply) finish(whole object) {
	if !r.request.Stream {
		sendJSON(r.w, http.StatusOK, whole)
	}
}

// reason picks a format's word for why the answer ended.
func (r *reply) reason(done, called, cut string) string {
	switch {
	case r.call != nil:
		return called
	case r.script.has("CUT"):
		return cut
	}
	return done
}
