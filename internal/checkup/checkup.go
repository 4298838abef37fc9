// Package checkup is how an agent, a channel or the gateway tells `calciforge doctor` what is
// wrong with it. Each kind keeps its checks in a check.go of its own.
package checkup

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"time"
)

const dialTimeout = 3 * time.Second

// Checker is anything that can examine itself.
type Checker interface {
	// Check is called on a value that was built and never started, perhaps while a daemon runs
	// the same config. It must not disturb that daemon, run a turn, or outlast ctx. Doctor itself
	// checks the config and the credential files, masks secrets and names the subject.
	Check(ctx context.Context, report *Report)
}

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK    Level = "ok"
	Warn  Level = "warn"  // it works, or may; something is risky or unknown
	Error Level = "error" // it cannot work as configured
)

// Finding is the result of one check.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report gathers the findings on one subject. Messages and fixes are lower-case phrases.
type Report struct {
	Subject string
	// Network is false under --no-network, when a check must open no connection.
	Network  bool
	Findings []Finding
}

// OK records something that works.
func (r *Report) OK(message string) { r.add(OK, message, "") }

// Warn records a risk, and what to do about it.
func (r *Report) Warn(message, fix string) { r.add(Warn, message, fix) }

// Error records a fault, and what to do about it.
func (r *Report) Error(message, fix string) { r.add(Error, message, fix) }

func (r *Report) add(level Level, message, fix string) {
	r.Findings = append(r.Findings, Finding{level, r.Subject, message, fix})
}

// Reach reports whether the host of an http or https URL takes connections, and records an
// error with fix if it does not. Without Network it returns false and records nothing.
func (r *Report) Reach(ctx context.Context, target *url.URL, fix string) bool {
	if !r.Network {
		return false
	}
	address := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme))
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		r.Error(fmt.Sprintf("%s cannot be reached: %v", target.Host, err), fix)
		return false
	}
	_ = conn.Close()
	return true
}
