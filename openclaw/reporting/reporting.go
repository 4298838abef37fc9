// Package reporting sends the supervisor's own errors to Sentry, where a DSN is set and nobody
// has opted out. Otherwise it initialises nothing.
package reporting

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/getsentry/sentry-go"
)

const (
	// StatusPath is where a Reporter is served.
	StatusPath = "/__ci_telemetry/config"

	component    = "ci-openclaw"
	flushTimeout = 2 * time.Second
)

// Reporter reports errors, or does nothing.
type Reporter struct {
	status status
	hub    *sentry.Hub // nil when off
}

type status struct {
	Enabled     bool    `json:"enabled"`
	Reason      *string `json:"reason"` // why it is off
	Environment string  `json:"environment"`
	Release     string  `json:"release"`
	Component   string  `json:"component"`
}

// New decides from env whether to report, and makes no connection. The variables in saved, which
// the agent can write, may opt out and name secrets, but not turn reporting on.
func New(env, saved map[string]string, log *slog.Logger) *Reporter {
	r := &Reporter{status: status{
		Component:   component,
		Environment: cmp.Or(env["SENTRY_ENV"], env["CI_ENVIRONMENT"], env["NODE_ENV"], "development"),
		Release:     cmp.Or(env["SENTRY_RELEASE"], component+"@"+cmp.Or(env["CI_OPENCLAW_VERSION"], env["APP_VERSION"], "unknown")),
	}}
	if reason := offReason(env, saved); reason != "" {
		r.status.Reason = &reason
		return r
	}
	redactor := newRedactor(env, saved)
	client, err := sentry.NewClient(sentry.ClientOptions{
		Dsn: strings.TrimSpace(env["SENTRY_DSN"]), Environment: r.status.Environment, Release: r.status.Release,
		AttachStacktrace: true, DisableClientReports: true, MaxBreadcrumbs: 30,
		Integrations: func([]sentry.Integration) []sentry.Integration { return nil }, // they describe the machine
		BeforeSend:   func(event *sentry.Event, _ *sentry.EventHint) *sentry.Event { return redactor.event(event) },
	})
	if err != nil {
		log.Warn("errors are not reported: SENTRY_DSN must look like https://KEY@HOST/PROJECT") // err may quote it
		r.status.Reason = new("no-dsn")
		return r
	}
	r.hub, r.status.Enabled = sentry.NewHub(client, sentry.NewScope()), true
	return r
}

func offReason(env, saved map[string]string) string {
	is := func(name string, values ...string) bool {
		has := func(value string) bool { return slices.Contains(values, strings.ToLower(strings.TrimSpace(value))) }
		return has(env[name]) || has(saved[name])
	}
	switch {
	case is("CI_LOCAL_ONLY", "true", "1", "yes", "on", "enabled"):
		return "local-only"
	case is("CI_TELEMETRY", "off", "false", "0", "no", "disabled"):
		return "opt-out"
	case strings.TrimSpace(env["SENTRY_DSN"]) == "":
		return "no-dsn"
	}
	return ""
}

// ServeHTTP says whether errors are reported, and never where.
func (r *Reporter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(r.status)
}

// Watch returns a logger that also reports its errors, with its earlier lines as breadcrumbs.
// Give it no output of a child process.
func (r *Reporter) Watch(log *slog.Logger) *slog.Logger {
	if r.hub == nil {
		return log
	}
	return slog.New(slog.NewMultiHandler(log.Handler(), handler{hub: r.hub}))
}

// Close sends what is waiting. When deferred, it also reports a panic, which then goes on.
func (r *Reporter) Close() {
	if r.hub == nil {
		return
	}
	cause := recover()
	if cause != nil {
		r.hub.Recover(fmt.Sprint("panic: ", cause))
	}
	r.hub.Flush(flushTimeout)
	r.hub.Client().Close()
	if cause != nil {
		panic(cause)
	}
}

type handler struct {
	hub   *sentry.Hub
	group string
	attrs []slog.Attr
}

func (handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = append(slices.Clip(h.attrs), slog.GroupAttrs(h.group, attrs...))
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.group = strings.TrimPrefix(h.group+"."+name, ".")
	return h
}

func (h handler) Handle(_ context.Context, record slog.Record) error {
	fields := map[string]any{}
	flatten(fields, "", slog.GroupValue(h.attrs...))
	flatten(fields, h.group, slog.GroupValue(slices.Collect(record.Attrs)...))
	if record.Level < slog.LevelError {
		h.hub.AddBreadcrumb(&sentry.Breadcrumb{Message: record.Message, Data: fields}, nil)
		return nil
	}
	event := h.hub.Client().EventFromMessage(record.Message, sentry.LevelError)
	event.Contexts["log"] = fields
	h.hub.CaptureEvent(event)
	return nil
}

// flatten turns a value into texts with dotted names, which can be redacted one by one.
func flatten(fields map[string]any, name string, value slog.Value) {
	value = value.Resolve()
	child := func(key string) string { return strings.Trim(name+"."+key, ".") }
	switch inner := value.Any().(type) {
	case []slog.Attr:
		for _, attr := range inner {
			flatten(fields, child(attr.Key), attr.Value)
		}
	case http.Header:
		for key, values := range inner {
			fields[child(key)] = strings.Join(values, ", ")
		}
	default:
		fields[name] = value.String()
	}
}
