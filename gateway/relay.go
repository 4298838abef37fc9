package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/wire"
)

const (
	maxAnswer  = 256 << 20 // one that is not streamed
	maxRefusal = 1 << 20   // of a voice service
	// bytesPerToken is a rough measure of an answer whose provider reports no usage.
	bytesPerToken = 4
)

// failure is a target's failing to answer, where another might.
type failure struct {
	target     upstream.Target
	cause      string // fit for the client
	err        error  // for the log
	retryAfter time.Duration
	reported   bool // the answer had begun, so the client has been told and nothing else can be tried

	limited *http.Response // a 429, and its body
	body    []byte
}

func broken(cause string, err error) *failure {
	for _, known := range []error{upstream.ErrNoKey, upstream.ErrSilent, payload.ErrTooLarge, wire.ErrEventTooLong} {
		if errors.Is(err, known) {
			cause = known.Error()
		}
	}
	return &failure{cause: cause, err: err}
}

func answered(status int, message string) string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %d: %.500s", status, message), ": ")
}

func isTransient(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

func (x *exchange) isStream(response *http.Response) bool {
	contentType := response.Header.Get("Content-Type")
	mislabelled := x.request.True("stream") && (contentType == "" || strings.HasPrefix(contentType, "text/plain"))
	return response.StatusCode == http.StatusOK && (mislabelled || strings.HasPrefix(contentType, "text/event-stream"))
}

// beginAnswer sets the headers of target's answer.
func beginAnswer(w http.ResponseWriter, target upstream.Target, response *http.Response) {
	header := w.Header()
	upstream.CopyResponseHeaders(header, response.Header)
	header["X-Calciforge-Model"], header["X-Calciforge-Provider"] = []string{target.Model}, []string{target.Provider.ID}
}

func (g *Gateway) writeWhole(w http.ResponseWriter, target upstream.Target, response *http.Response, body []byte) {
	if response.StatusCode >= http.StatusBadRequest { // providers quote the key that they refuse
		body = []byte(g.masker.Hide(string(body)))
	}
	beginAnswer(w, target, response)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body) // fails only when the client has left
}

// relayWhole reads all of an answer first, so that one that breaks can still fall back.
func (x *exchange) relayWhole(a *attempt, response *http.Response) *failure {
	answer, err := payload.Read(response.Body, response.ContentLength, maxAnswer)
	if err != nil {
		return broken("its answer broke off", err)
	}
	defer answer.Release()
	status, body := response.StatusCode, answer.Bytes
	message, isError := wire.ErrorIn(body)
	switch {
	case isTransient(status) || status == http.StatusOK && isError && !a.last:
		f := &failure{cause: answered(status, message), retryAfter: upstream.RetryAfter(response.Header)}
		if status == http.StatusTooManyRequests {
			f.limited, f.body = response, bytes.Clone(body)
		}
		return f
	case status >= http.StatusBadRequest || isError:
		a.Failed = true
	case status >= http.StatusMultipleChoices || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return &failure{cause: fmt.Sprintf("it answered %d with no JSON: check the provider's url", status)}
	default:
		if a.Tokens = wire.TokensIn(body); a.Tokens == (wire.Tokens{}) && x.generates {
			x.estimateMissing(a, int64(len(body)/bytesPerToken))
		}
		x.estimateMissing(a, 0)
	}
	x.writeWhole(x.w, a.target, response, body)
	return nil
}

// relayStream passes events on as they come. While there is a target to fall back on, it holds
// the preamble until content follows.
func (x *exchange) relayStream(a *attempt, response *http.Response) *failure {
	stream := wire.NewStream(x.protocol, response.Body, max(x.request.Int("n"), 1))
	defer stream.Release()
	begin := stream.NextContent
	if a.last {
		begin = stream.Next
	}
	events, err := begin()
	if stream.Failure != "" && !a.last {
		return &failure{cause: fmt.Sprintf("it reported an error: %.500s", stream.Failure)}
	}
	if err != nil && !stream.Finished() && stream.Failure == "" && (!a.last || len(events) == 0) {
		return broken("its stream ended before the answer began", err)
	}

	beginAnswer(x.w, a.target, response)
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	client := http.NewResponseController(x.w)
	for {
		if stream.Failure != "" {
			events = []byte(x.masker.Hide(string(events)))
		}
		_, gone := x.w.Write(events)
		if err == nil && gone == nil {
			gone = client.Flush()
		}
		if x.request != nil { // a stream may last for minutes, and needs only the estimate
			x.inputEstimate()
			x.releaseRequest()
		}
		if err != nil || gone != nil {
			return x.endStream(a, stream, err, gone != nil || x.r.Context().Err() != nil)
		}
		events, err = stream.Next()
	}
}

// endStream never lets a stream that stopped short look whole.
func (x *exchange) endStream(a *attempt, stream *wire.Stream, err error, clientLeft bool) *failure {
	a.Tokens = stream.Tokens
	if stream.Content > 0 && (a.Output == 0 || !stream.Finished()) || clientLeft && !stream.Finished() {
		x.estimateMissing(a, stream.Content)
	}
	switch {
	case stream.Failure != "":
		return &failure{cause: fmt.Sprintf("it reported an error: %.500s", stream.Failure), reported: true}
	case clientLeft:
		return nil
	case stream.Finished():
		_, _ = x.w.Write(stream.Trailer())
		return nil
	}
	f := broken("its stream ended before the answer did", err)
	f.reported = true
	_, _ = x.w.Write(wire.Errorf(http.StatusBadGateway, "stream_interrupted", "%s failed: %s", a.Model, f.cause).Event(x.protocol))
	return f
}

// giveUp answers once every target has failed. If all are rate-limited, the client gets the
// answer of the one that will be ready first.
func (x *exchange) giveUp(failures []*failure) *wire.Error {
	soonest, allLimited := failures[0], true
	causes := make([]string, len(failures))
	for i, f := range failures {
		if f.retryAfter < soonest.retryAfter {
			soonest = f
		}
		allLimited = allLimited && f.limited != nil
		causes[i] = fmt.Sprintf("%s at %s failed: %s", f.target.Model, f.target.Provider.ID, f.cause)
	}
	if allLimited {
		x.writeWhole(x.w, soonest.target, soonest.limited, soonest.body)
		return nil
	}
	err := wire.Errorf(http.StatusServiceUnavailable, "service_unavailable", "%s", strings.Join(causes, "; "))
	err.RetryAfter = soonest.retryAfter
	return err
}
