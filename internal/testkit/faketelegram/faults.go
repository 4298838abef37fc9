package faketelegram

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// Fault is what happens to a call in place of, or before, its usual answer.
type Fault struct {
	Status      int    // 0 lets the call go on
	Description string // with none, the answer is a proxy's HTML page
	RetryAfter  int    // in seconds
	MigrateTo   int64  // the supergroup that a group has become

	Delay time.Duration   // the call waits this long first
	Until <-chan struct{} // the call waits for this to close first
	Drop  bool            // the connection closes with no answer
}

// Faults that the real service is known for.
var (
	BadGateway   = Fault{Status: http.StatusBadGateway}
	BadMarkup    = *BadRequest(`can't parse entities: Unsupported start tag "x" at byte offset 0`)
	Blocked      = Fault{Status: http.StatusForbidden, Description: "Forbidden: bot was blocked by the user"}
	Unauthorized = Fault{Status: http.StatusUnauthorized, Description: "Unauthorized"}
	Conflict     = Fault{
		Status:      http.StatusConflict,
		Description: "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
	}
	notFound = Fault{Status: http.StatusNotFound, Description: "Not Found"}
)

// TooManyRequests is a 429 that asks for a wait.
func TooManyRequests(seconds int) Fault {
	return Fault{Status: http.StatusTooManyRequests, Description: fmt.Sprint("Too Many Requests: retry after ", seconds), RetryAfter: seconds}
}

// BadRequest is a 400.
func BadRequest(reason string) *Fault {
	return &Fault{Status: http.StatusBadRequest, Description: "Bad Request: " + reason}
}

// Always is a number of times that lasts until Heal.
const Always = -1

type scripted struct {
	Fault
	times int
}

// Fail applies a fault to the next calls of a method, after those scripted before it.
// The zero Fault lets calls through, which aims a later fault at, say, the second call.
// A fault for getUpdates also reaches the poll that is waiting.
func (s *Server) Fail(method string, times int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = append(s.faults[method], scripted{fault, times})
	if method == "getUpdates" {
		s.queue.changed.fire()
	}
}

// Heal drops the faults of a method.
func (s *Server) Heal(method string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.faults, method)
}

func (s *Server) nextFault(method string) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	s.changed.fire()
	script := s.faults[method]
	if len(script) == 0 {
		return Fault{}
	}
	if script[0].times--; script[0].times == 0 {
		s.faults[method] = script[1:]
	}
	return script[0].Fault
}

// strike plays the fault, and reports whether that ended the call.
func (f Fault) strike(w http.ResponseWriter, r *http.Request) bool {
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-r.Context().Done():
		}
	}
	if f.Until != nil {
		select {
		case <-f.Until:
		case <-r.Context().Done():
		}
	}
	if f.Drop || r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	if f.Status != 0 {
		f.write(w)
	}
	return f.Status != 0
}

func (f Fault) write(w http.ResponseWriter) {
	w.WriteHeader(f.Status)
	if f.Description == "" {
		fmt.Fprintf(w, "<html><body><h1>%d %s</h1></body></html>", f.Status, http.StatusText(f.Status))
		return
	}
	answer := object{"ok": false, "error_code": f.Status, "description": f.Description}
	if f.RetryAfter > 0 {
		answer["parameters"] = object{"retry_after": f.RetryAfter}
	} else if f.MigrateTo != 0 {
		answer["parameters"] = object{"migrate_to_chat_id": f.MigrateTo}
	}
	_ = json.NewEncoder(w).Encode(answer)
}
