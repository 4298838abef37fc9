package companion

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/pause"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

const (
	firstRetry    = time.Second
	lastRetry     = time.Minute
	maxEventBytes = 1 << 20
	maxWakeLength = 1000
	wakeTimeout   = 30 * time.Second
	crashEvent    = "app.crashed"
)

var (
	urgencies  = []string{"info", "low", "medium", "high"}
	operations = []string{"install", "update", "start", "stop", "restart", "backup", "restore"}
)

// appEvents wakes the agent for what happens to the Hub's apps.
type appEvents struct {
	streamURL, key      string
	wakeURL, wakeSecret string
	only                []string // nil means all
	minUrgency          int
	log                 *slog.Logger
}

// newAppEvents returns nil unless env asks for them.
func newAppEvents(env reconcile.Env, wakeURL string, log *slog.Logger) (*appEvents, error) {
	if !isOn(env["HUB_APP_EVENTS"]) {
		return nil, nil
	}
	e := &appEvents{
		streamURL: hubRoot(cmp.Or(env["HUB_URL"], env["HUB_MCP_URL"])) + "/sse/app", key: env["HUB_MCP_API_KEY"],
		wakeURL: wakeURL, wakeSecret: env["HUB_WAKE_SECRET"], log: log,
		only:       strings.Fields(strings.ReplaceAll(env["HUB_APP_EVENTS_ONLY"], ",", " ")),
		minUrgency: slices.Index(urgencies, strings.ToLower(cmp.Or(env["HUB_APP_EVENTS_MIN_URGENCY"], "info"))),
	}
	if !usesHubTools(env) || !isWebAddress(e.streamURL) || e.wakeSecret == "" {
		return nil, errors.New("they need HUB_URL, HUB_MCP_API_KEY and HUB_WAKE_SECRET, and HUB_MCP_ENABLED not false")
	}
	if e.minUrgency < 0 {
		return nil, errors.New("HUB_APP_EVENTS_MIN_URGENCY must be info, low, medium or high")
	}
	for _, name := range e.only {
		if urgencyOf(name) == "" {
			return nil, fmt.Errorf("HUB_APP_EVENTS_ONLY has the unknown event %q: use %s, or names such as update_error", name, crashEvent)
		}
	}
	return e, nil
}

func (e *appEvents) run(ctx context.Context) {
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		opened, err := e.follow(ctx)
		if opened {
			wait = firstRetry
		}
		if wait == firstRetry && ctx.Err() == nil {
			e.log.Warn("reconnecting to the Hub's app events", "error", err)
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

// follow reads one event stream to its end.
func (e *appEvents) follow(ctx context.Context) (opened bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.streamURL, nil)
	if err != nil {
		return false, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + e.key}, "Accept": {"text/event-stream"}}
	response, err := hubClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return false, fmt.Errorf("the Hub answered %s, with no event stream", response.Status)
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxEventBytes)
	var data strings.Builder
	for lines.Scan() {
		if value, isData := strings.CutPrefix(lines.Text(), "data:"); isData {
			data.WriteString(value + "\n")
		} else if lines.Text() == "" {
			if text := e.wakeText(gjson.Parse(data.String())); text != "" {
				e.wake(ctx, text)
			}
			data.Reset()
		}
		if data.Len() > maxEventBytes {
			return true, errors.New("an event is larger than 1 MiB")
		}
	}
	return true, cmp.Or(lines.Err(), io.EOF)
}

// urgencyOf is "" for an event that wakes nobody.
func urgencyOf(event string) string {
	operation, outcome, _ := strings.Cut(event, "_")
	switch known := slices.Contains(operations, operation); {
	case event == crashEvent, known && outcome == "error":
		return "high"
	case known && outcome == "success":
		return "info"
	}
	return ""
}

// wakeText is "" for an event that is filtered out.
func (e *appEvents) wakeText(event gjson.Result) string {
	name, detail := event.Get("event").Str, event.Get("error").String()
	if status := event.Get("appStatus").Str; name == "status_change" && (status == "stopped" || status == "missing") {
		name, detail = crashEvent, cmp.Or(detail, "it is "+status)
	}
	urgency := urgencyOf(name)
	if slices.Index(urgencies, urgency) < e.minUrgency || len(e.only) > 0 && !slices.Contains(e.only, name) {
		return ""
	}
	app, _, _ := strings.Cut(event.Get("appUrn").Str, ":")
	text := fmt.Sprintf("CI-Hub alert (%s): %s for %q", urgency, name, app)
	if detail != "" {
		text += fmt.Sprintf(": %q", detail) // quoted, an app's error cannot start a line of its own
	}
	return fmt.Sprintf("%.*s", maxWakeLength, text)
}

// wake keeps trying while the gateway is down, and later events wait their turn.
func (e *appEvents) wake(ctx context.Context, text string) {
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		status, err := e.post(ctx, text)
		if err == nil && !isTransient(status) {
			if status != http.StatusOK {
				e.log.Warn("OpenClaw refused a wake", "status", status)
			}
			return
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

func (e *appEvents) post(ctx context.Context, text string) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	body, _ := json.Marshal(object{"text": text, "mode": "now"}) // two strings
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.wakeURL, strings.NewReader(string(body)))
	if err != nil {
		return 0, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + e.wakeSecret}, "Content-Type": {"application/json"}}
	response, err := hubClient.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
