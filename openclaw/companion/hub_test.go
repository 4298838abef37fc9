package companion

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/fakeclaw"
	"github.com/calciforge/calciforge/internal/testkit/fakehub"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

func TestAHandoutReplacesOnlyTheHubsModelSettings(t *testing.T) {
	const before = "MINE=1\nDEFAULT_MODEL=old\nOPENAI_API_KEY=old\n"
	ok := func(body, keys string) fakehub.Handout {
		return fakehub.Handout{Status: 200, Body: body, ManagedKeys: keys}
	}
	for _, test := range []struct {
		handout fakehub.Handout
		after   string
		pending bool
	}{
		{ok("# models\r\nDEFAULT_MODEL=new\r\nOTHER=1\r\n", ""), "MINE=1\nDEFAULT_MODEL=new", false},
		{ok("GROQ_API_KEY=k\nDEFAULT_MODEL=new", "GROQ_API_KEY, OPENAI_API_KEY"), "MINE=1\nDEFAULT_MODEL=old\nGROQ_API_KEY=k", false},
		{ok("DEFAULT_MODEL=old\nNODE_OPTIONS=x\nHUB_MCP_API_KEY=x", "DEFAULT_MODEL,NODE_OPTIONS,HUB_MCP_API_KEY,MINE"), before, false},
		{ok("OPENAI_API_KEY=${CI_SERVER_TOKEN}", ""), before, false},
		{ok("DEFAULT_MODEL=\"'m'\u2028NODE_OPTIONS=x\"", ""), before, false},
		{ok("DEFAULT_MODEL=`m", ""), before, false},
		{ok("", ""), before, false},
		{ok("<html>", ""), before, false},
		{ok("DEFAULT_MODEL=new\n"+strings.Repeat("#", maxHandoutBytes), ""), before, false},
		{fakehub.Handout{Status: 404, Body: "DEFAULT_MODEL=new"}, before, false},
		{fakehub.Handout{Status: 302, Body: "DEFAULT_MODEL=new"}, before, false},
		{fakehub.Handout{Status: 503, Body: "DEFAULT_MODEL=new"}, before, true},
		{fakehub.Handout{Status: 408}, before, true},
		{fakehub.Handout{Status: 429}, before, true},
		{fakehub.Handout{}, before, true},
	} {
		hub, runtime := fakehub.Start(t), newRuntime(t)
		hub.Hand(test.handout)
		put(t, runtime.EnvPath(), before)
		h := newHandout(runtime, reconcile.Env{"HUB_URL": hub.URL + "/"})
		h.interval = time.Millisecond
		pending, after := h.first(t.Context()), read(runtime.EnvPath())
		if !maps.Equal(reconcile.ParseEnv(after), reconcile.ParseEnv(test.after)) || pending != test.pending || isPending(runtime) != pending || (hub.Asked.Load() == 2) != pending {
			t.Errorf("%.80v: pending %v after %d requests, with %q", test.handout, pending, hub.Asked.Load(), after)
		}
	}
}

func TestHandoutSettings(t *testing.T) {
	runtime := newRuntime(t)
	if newHandout(runtime, reconcile.Env{"HUB_MCP_API_KEY": "k"}) != nil || newHandout(runtime, reconcile.Env{"HUB_URL": "hub.test:1"}) != nil {
		t.Error("a Hub would be asked although none is named")
	}
	h := newHandout(runtime, reconcile.Env{"HUB_APP_SLUG": "a/b", "HUB_BOOTSTRAP_TIMEOUT": "1.5", "HUB_BOOTSTRAP_RETRY_INTERVAL": "0"})
	if h.url != "http://ci-os-hub:5002/api/inference/apps/a%2Fb/bootstrap.env" || h.timeout != 20*time.Second || h.interval != 30*time.Second {
		t.Errorf("the defaults are %s, %v, %v", h.url, h.timeout, h.interval)
	}
	h = newHandout(runtime, reconcile.Env{"CI_HUB_URL": "http://a.test", "HUB_URL": "http://b.test", "HUB_BOOTSTRAP_TIMEOUT": "3"})
	if !strings.HasPrefix(h.url, "http://a.test/") || h.timeout != 3*time.Second {
		t.Errorf("got %s, %v", h.url, h.timeout)
	}
}

func TestAHubThatNeverAnswersIsAskedAgain(t *testing.T) {
	silent := listen(t)
	defer silent.Close()
	h := newHandout(newRuntime(t), reconcile.Env{"HUB_URL": "http://" + silent.Addr().String()})
	if h.timeout, h.interval = time.Millisecond, time.Millisecond; !h.first(t.Context()) {
		t.Error("the asking ended")
	}
}

func TestALateAnswerThatChangesNothingAsksForNoRestart(t *testing.T) {
	for _, last := range []fakehub.Handout{{Status: 200, Body: "DEFAULT_MODEL=same"}, {Status: 403}} {
		hub, runtime := fakehub.Start(t), newRuntime(t)
		hub.Hand(fakehub.Handout{}, fakehub.Handout{}, fakehub.Handout{Status: 502}, last)
		put(t, runtime.EnvPath(), "DEFAULT_MODEL=same\n")
		h := newHandout(runtime, reconcile.Env{"HUB_URL": hub.URL})
		if h.interval = time.Millisecond; !h.first(t.Context()) || h.late(t.Context()) || hub.Asked.Load() != 4 || isPending(runtime) {
			t.Errorf("%v: asked %d times, pending %v", last, hub.Asked.Load(), isPending(runtime))
		}
	}
}

func TestALateHubIsPickedUpWithOneRestart(t *testing.T) {
	t.Parallel()
	hub := fakehub.Start(t)
	s := supervise(t, fakeclaw.Command(t), newRuntime(t, "HUB_URL="+hub.URL, "ANTHROPIC_API_KEY=dummy", withWake[0]))
	isUp := func() bool { return post(t, s, "/hooks/wake", wakeSecret, "{}") == http.StatusOK }
	eventually(t, "a start without the Hub", isUp)
	if !isPending(s.Runtime) {
		t.Error("the handout is not marked as pending")
	}
	hub.Hand(fakehub.Handout{Status: 200, Body: "CI_CLOUD_GOOGLE_API_KEY=dummy"})
	eventually(t, "the restart", func() bool { return len(fakeclaw.Calls(s.Dir)) > 1 && isUp() })
	expect(t, read(s.ConfigPath()), "models.providers.google.apiKey", `"${CI_CLOUD_GOOGLE_API_KEY}"`)
	if calls := fakeclaw.Calls(s.Dir); !slices.Equal(calls, []string{"gateway", "gateway"}) || isPending(s.Runtime) {
		t.Errorf("ran %v, pending %v", calls, isPending(s.Runtime))
	}
}

func TestAWakeIsRefusedWhileTheGatewayIsDown(t *testing.T) {
	t.Parallel()
	runtime := newRuntime(t, "ANTHROPIC_API_KEY=dummy", withWake[0])
	put(t, filepath.Join(runtime.Dir, "crash"), "broken")
	s := supervise(t, fakeclaw.Command(t), runtime)
	eventually(t, "wakes to start the gateway again", func() bool {
		if status := post(t, s, "/hooks/wake", wakeSecret, "{}"); status != http.StatusServiceUnavailable {
			t.Fatalf("a wake got %d", status)
		}
		return len(fakeclaw.Calls(s.Dir)) > 2
	})
}

func eventsEnv(hubURL string, more ...string) reconcile.Env {
	return reconcile.ParseEnv(strings.Join(append([]string{"HUB_APP_EVENTS=true", "HUB_URL=" + hubURL, withTools[1], withWake[0]}, more...), "\n"))
}

func TestAppEventsAreOffUnlessAskedForInFull(t *testing.T) {
	for change, problem := range map[string]string{
		"HUB_APP_EVENTS=": "", "HUB_WAKE_SECRET=": "HUB_WAKE_SECRET", "HUB_MCP_ENABLED=false": "HUB_MCP_ENABLED",
		"HUB_APP_EVENTS_MIN_URGENCY=dire": "info, low", "HUB_APP_EVENTS_ONLY=crash": `"crash"`,
	} {
		events, err := newAppEvents(eventsEnv("http://hub.test", change), "", nil)
		if events != nil || (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, %v", change, events, err)
		}
	}
}

func TestAppEventsAreFilteredAndWorded(t *testing.T) {
	const crash, failure, success = `"status_change","appStatus":"missing"`, `"update_error","error":"a\nb"`, `"backup_success"`
	for _, test := range [][3]string{
		{"", crash, `CI-Hub alert (high): app.crashed for "notes": "it is missing"`},
		{"", failure, `CI-Hub alert (high): update_error for "notes": "a\nb"`},
		{"", success, `CI-Hub alert (info): backup_success for "notes"`},
		{"", `"status_change","appStatus":"running"`, ""},
		{"", `"other_error"`, ""},
		{"HUB_APP_EVENTS_MIN_URGENCY=Low", success, ""},
		{"HUB_APP_EVENTS_ONLY=app.crashed, backup_success", failure, ""},
		{"HUB_APP_EVENTS_ONLY=app.crashed, backup_success", success, `CI-Hub alert (info): backup_success for "notes"`},
	} {
		events, err := newAppEvents(eventsEnv("http://hub.test", test[0]), "", nil)
		must(t, err)
		if got := events.wakeText(gjson.Parse(`{"appUrn":"notes:store","event":` + test[1] + "}")); got != test[2] {
			t.Errorf("%q gives %q", test, got)
		}
	}
}

func TestAppEventsOutlastABrokenStreamAndAStoppedGateway(t *testing.T) {
	t.Parallel()
	hub, wakes := fakehub.Start(t), make(chan string, 2)
	var tries atomic.Int64
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); tries.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			wakes <- r.Header.Get("Authorization") + " " + string(body)
		}
	}))
	defer gateway.Close()
	events, err := newAppEvents(eventsEnv(hub.URL), gateway.URL, newRuntime(t).Log)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	go events.run(ctx)

	hub.Events <- ": hello\n\ndata: not json\n\nevent: app\r\ndata: {\"event\":\"stop_error\",\r\ndata:\"appUrn\":\"a:s\"}\r\n\r\n"
	hub.Events <- ""
	hub.Events <- "data: {\"event\":\"stop_error\",\"appUrn\":\"b:s\"}\n\n"
	for _, app := range []string{"a", "b"} {
		select {
		case got := <-wakes:
			if want := "Bearer " + wakeSecret + ` {"mode":"now","text":"CI-Hub alert (high): stop_error for \"` + app + `\""}`; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		case <-ctx.Done():
			t.Fatal("no wake came for " + app)
		}
	}
}
