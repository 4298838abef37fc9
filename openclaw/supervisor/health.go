package supervisor

import (
	"encoding/json"
	"net/http"
	"time"
)

const (
	// HealthPath answers anyone, and never starts the gateway.
	HealthPath = "/__ci_health"
	// stableAfter is how long a gateway must run for its start to count as good.
	stableAfter = time.Minute
	// failingAfter is how many starts must fail in a row before health says so.
	failingAfter = 3
)

// state is what is known of the gateway.
type state struct {
	configured bool
	launched   bool // a start has been tried
	starting   bool // the config is being prepared
	restart    bool // the gateway must start anew
	spawned    time.Time
	failed     int
	last       exit
}

// exit is how a gateway ended, or why it did not begin.
type exit struct {
	code    *int
	signal  *string
	problem string // for the owner; "" after a clean exit
}

func (s state) alive() bool { return !s.spawned.IsZero() }

func (s *state) ended(end exit, now time.Time) {
	switch {
	case end.problem == "":
		s.failed = 0
	case s.alive() && now.Sub(s.spawned) >= stableAfter:
		s.failed = 1
	default:
		s.failed++
	}
	s.starting, s.spawned, s.last = false, time.Time{}, end
}

func (s state) name(now time.Time) string {
	switch {
	case !s.launched:
		return "setup"
	case s.alive() && now.Sub(s.spawned) >= stableAfter:
		return "running"
	case s.failed >= failingAfter:
		return "failing"
	case s.alive():
		return "running"
	case s.starting:
		return "starting"
	default:
		return "stopped"
	}
}

// health counts a stopped gateway as up: a platform cuts an unhealthy container off from the
// very request that would start it.
func (s state) health(now time.Time) (status int, body map[string]any) {
	name := s.name(now)
	status, body = http.StatusOK, map[string]any{"status": "ok", "gateway": name}
	if name == "failing" {
		status, body["status"] = http.StatusServiceUnavailable, "down"
	}
	if name == "failing" || name == "stopped" {
		body["failedStarts"], body["exitCode"], body["signal"] = s.failed, s.last.code, s.last.signal
	}
	return status, body
}

func (s *Supervisor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	status, body := s.snapshot().health(time.Now())
	writeJSON(w, status, body)
}

// Waiting is the body of the 503 that a program gets while the gateway cannot be reached.
type Waiting struct {
	Error        string `json:"error"`
	Gateway      string `json:"gateway"` // as in health
	FailedStarts int    `json:"failedStarts"`
	Problem      string `json:"problem,omitempty"` // why the last start failed
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have gone
}
