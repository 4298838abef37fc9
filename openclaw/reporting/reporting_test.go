package reporting_test

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/openclaw/reporting"
)

type env = map[string]string

var quiet = slog.New(slog.DiscardHandler)

// sink stands in for Sentry. The function returns, and forgets, the events that it has received.
func sink(t *testing.T) (dsn string, events func() []gjson.Result) {
	var mu sync.Mutex
	var received []gjson.Result
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		envelope, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		received = append(received, gjson.GetBytes(envelope, "..2"))
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//dsn-key@", 1) + "/1", func() []gjson.Result {
		mu.Lock()
		defer mu.Unlock()
		defer func() { received = nil }()
		return received
	}
}

func report(variables env, use func(log *slog.Logger)) *reporting.Reporter {
	reporter := reporting.New(variables, nil, quiet)
	defer reporter.Close()
	use(reporter.Watch(quiet))
	return reporter
}

func status(reporter *reporting.Reporter) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	reporter.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, reporting.StatusPath, nil))
	return recorder
}

func TestNothingIsSentWithoutADSNOrAfterAnOptOut(t *testing.T) {
	dsn, events := sink(t)
	t.Setenv("SENTRY_DSN", dsn) // where the SDK would look by itself
	for _, test := range []struct {
		env    env
		reason string
	}{
		{env{}, "no-dsn"},
		{env{"SENTRY_DSN": "not a dsn"}, "no-dsn"},
		{env{"CI_TELEMETRY": "0"}, "opt-out"},
		{env{"SENTRY_DSN": dsn, "CI_TELEMETRY": " Off"}, "opt-out"},
		{env{"SENTRY_DSN": dsn, "CI_TELEMETRY": "disabled", "CI_LOCAL_ONLY": "YES"}, "local-only"},
		{env{"SENTRY_DSN": dsn, "CI_TELEMETRY": "on", "CI_LOCAL_ONLY": "false"}, ""},
	} {
		answer := status(report(test.env, func(log *slog.Logger) { log.Error("broken") })).Body.String()
		on, sent := test.reason == "", len(events())
		if (sent == 1) != on || gjson.Get(answer, "enabled").Bool() != on || gjson.Get(answer, "reason").Str != test.reason || strings.Contains(answer, "dsn-key") {
			t.Errorf("%v: %d events, and the status %s", test.env, sent, answer)
		}
	}
}

func TestStatusNamesTheEnvironmentAndRelease(t *testing.T) {
	for want, variables := range map[string]env{
		`["development","ci-openclaw@2"]`: {"APP_VERSION": "2"},
		`["b","ci-openclaw@1"]`:           {"CI_ENVIRONMENT": "b", "NODE_ENV": "c", "CI_OPENCLAW_VERSION": "1", "APP_VERSION": "2"},
		`["a","r"]`:                       {"SENTRY_ENV": "a", "CI_ENVIRONMENT": "b", "SENTRY_RELEASE": "r", "APP_VERSION": "2"},
	} {
		answer := status(reporting.New(variables, nil, quiet))
		if got := gjson.Get(answer.Body.String(), "[environment,release]").Raw; got != want || answer.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%v gives %s, %v", variables, got, answer.Header())
		}
	}
}

func TestSavedVariablesCanOnlyOptOut(t *testing.T) {
	dsn, _ := sink(t)
	for reason, reporter := range map[string]*reporting.Reporter{
		"no-dsn":  reporting.New(nil, env{"SENTRY_DSN": dsn}, quiet),
		"opt-out": reporting.New(env{"SENTRY_DSN": dsn, "CI_TELEMETRY": "on"}, env{"CI_TELEMETRY": "off"}, quiet),
	} {
		if answer := status(reporter).Body.String(); gjson.Get(answer, "reason").Str != reason {
			t.Errorf("got %s, want %s", answer, reason)
		}
	}
}

func TestTextIsRedactedWhereverItStands(t *testing.T) {
	dsn, events := sink(t)
	for text, want := range map[string]string{
		"sent bearer a.b-c, then":                      "sent Bearer [Filtered], then",
		`password=a b API_KEY: c {"jwt":"d \" e"}`:     `password=[Filtered] b API_KEY: [Filtered] {"jwt":[Filtered]}`,
		"openclaw --gateway-token abc run":             "openclaw --gateway-token [Filtered] run",
		"Authorization: Basic abc\nCookie: a=1; b=2":   "Authorization: [Filtered]\nCookie: [Filtered]",
		"X-CI-Hub-User-Name: The Owner":                "X-CI-Hub-User-Name: [Filtered]",
		`Get "https://a:p@ss@hub.test/x?q=1#t": EOF`:   `Get "https://[Filtered]@hub.test/x": EOF`,
		"GET /?ci_auth=a#token=b failed, why?":         "GET / failed, why?",
		"sk-a AIzaB gsk_c xai-d ghp_e github_pat_f":    strings.TrimSpace(strings.Repeat("[Filtered] ", 6)),
		"tskey-auth-g disk-full":                       "[Filtered] disk-full",
		"saw " + strings.Repeat("0f", 24):              "saw [Filtered]",
		"saw the-wake-words here":                      "saw [Filtered] here",
		`/data/a /home/owner/b /Users/owner /database`: `~/a ~/b ~ /database`,
		strings.Repeat("é", 7998) + " sk-abcdef":       strings.Repeat("é", 7998) + " [",
	} {
		report(env{"SENTRY_DSN": dsn, "HOME": "/data", "HUB_WAKE_SECRET": "the-wake-words"}, func(log *slog.Logger) {
			log.Warn(text, "detail", text)
			log.Error(text, "error", errors.New(text))
		})
		event := events()[0]
		for _, path := range []string{"message", "contexts.log.error", "breadcrumbs.0.message", "breadcrumbs.0.data.detail"} {
			if got := event.Get(path).Str; got != want {
				t.Errorf("%s is %.200q, want %.200q", path, got, want)
			}
		}
	}
}

func TestPrivateFieldsAndTheMachineStayOut(t *testing.T) {
	dsn, events := sink(t)
	home, _ := os.Getwd()
	report(env{"SENTRY_DSN": dsn, "HOME": home}, func(log *slog.Logger) {
		log = log.With("port", 7, "apiKey", "LEAK").WithGroup("child")
		for name := range strings.FieldsSeq("password secret token authorization cookie jwt dsn pepper private_key APP_SEED body user hostname locale timezone stderr output") {
			log = log.With(name, "LEAK")
		}
		log.Error("broken", "headers", http.Header{"X-Ci-Hub-User-Id": {"LEAK"}, "Accept": {"text/html"}})
	})
	event := events()[0]
	if strings.Contains(event.Raw, "LEAK") || strings.Contains(event.Raw, home+"/") || event.Get("[server_name,request,modules,contexts.os,user.id]").Raw != "[]" {
		t.Errorf("too much was sent: %s", event.Raw)
	}
	for _, want := range []string{`"port":"7"`, `"apiKey":"[Filtered]"`, `"child.headers.Accept":"text/html"`, `reporting_test.go`} {
		if !strings.Contains(event.Raw, want) {
			t.Errorf("%s is missing from %s", want, event.Raw)
		}
	}
}

func TestAKeyNeverSurvivesItsSurroundings(t *testing.T) {
	dsn, events := sink(t)
	prose := rapid.StringOfN(rapid.RuneFrom([]rune(`ab /:?#="'@`)), 0, 12, -1)
	label := rapid.SampledFrom([]string{"sk-", "ghs_", "Bearer ", "http://u:", "wss://h/?k="})
	rapid.Check(t, func(t *rapid.T) {
		text := prose.Draw(t, "before") + " " + label.Draw(t, "label") + "LEAK@h " + prose.Draw(t, "after")
		report(env{"SENTRY_DSN": dsn}, func(log *slog.Logger) { log.Error(text) })
		if got := events()[0].Get("message").Str; strings.Contains(got, "LEAK") {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestAPanicIsReportedAndGoesOn(t *testing.T) {
	dsn, events := sink(t)
	defer func() {
		if cause, sent := recover(), events(); cause == nil || len(sent) != 1 || sent[0].Get("message").Str != "panic: token=[Filtered]" {
			t.Errorf("recovered %v, and sent %v", cause, sent)
		}
	}()
	report(env{"SENTRY_DSN": dsn}, func(*slog.Logger) { panic("token=abc") })
}
