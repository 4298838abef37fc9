package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Error is a refusal or a failure of the gateway's own.
type Error struct {
	Status     int
	Code       string
	Message    string
	Param      string        // the request's field at fault, if one is
	RetryAfter time.Duration // 0 sends no header
}

// Errorf makes an Error.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// About names the field at fault.
func (e *Error) About(param string) *Error {
	e.Param = param
	return e
}

func (e *Error) Error() string { return e.Message }

// Write answers r with the error, in the shape that its client reads.
func (e *Error) Write(w http.ResponseWriter, r *http.Request) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	body := e.body()
	if strings.HasPrefix(r.URL.Path, "/v1/messages") {
		body["type"] = "error"
	}
	WriteJSON(w, e.Status, body)
}

// Event is the error as the last event of a stream.
func (e *Error) Event(protocol Protocol) []byte {
	body, name := e.body(), ""
	if protocol != Chat {
		body["type"], name = "error", "event: error\n"
	}
	if protocol == Responses {
		body["code"], body["message"] = e.Code, e.Message
	}
	data, _ := json.Marshal(body) // strings always encode
	return fmt.Appendf(nil, "%sdata: %s\n\n", name, data)
}

func (e *Error) body() map[string]any {
	detail := map[string]string{"message": e.Message, "type": e.Code, "code": e.Code}
	if e.Param != "" {
		detail["param"] = e.Param
	}
	return map[string]any{"error": detail}
}

// WriteJSON answers with value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has left
}
