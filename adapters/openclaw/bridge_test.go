package openclaw_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

func handedOver(events *adaptertest.Recorder) bool { return events.Seen().NativeID != "" }

func suite(start func(*testing.T) rig) adaptertest.Suite {
	return adaptertest.Suite{
		Start: func(t *testing.T) *adaptertest.Bench { return start(t).Bench },
		Hang:  "HANG", Crash: "CRASH", Empty: "EMPTY", Huge: "HUGE", Began: handedOver,
	}
}

// abandon ends a hanging turn with cause.
func (r rig) abandon(t *testing.T, cause error) adapters.Turn {
	t.Helper()
	turn, events := r.Turn("owner", "", "HANG"), &adaptertest.Recorder{}
	stop, wait := r.Go(turn, events)
	adaptertest.Eventually(t, "the turn is handed over", func() bool { return handedOver(events) })
	stop(cause)
	if _, err := wait(); !errors.Is(err, cause) {
		t.Fatalf("got %v, want %v", err, cause)
	}
	return turn
}

func TestBridgeConforms(t *testing.T) {
	suite(func(t *testing.T) rig { _, r := startBridge(t); return r }).Run(t)
}

func TestBridgeSendsTheContractsFieldsAndTheFiles(t *testing.T) {
	fake, r := startBridge(t)
	turn := r.Turn("guest", "Review-1", `say "hi"`)
	turn.Context = "earlier"
	large := bytes.Repeat([]byte{0xff, 0, 7, 9}, 100_001)
	r.Attach(&turn, "a.png", "image/png", large)
	r.Attach(&turn, "b.txt", "text/plain", []byte("b"))
	r.Answer(turn, nil)
	r.Say("", " /status ")
	r.Say("", "/exec security=full")

	turns := fake.received()
	sent := turns[0]
	got := []string{sent.Message, sent.SessionKey, sent.RequestID, sent.Sender, sent.Channel, sent.AgentID}
	if want := []string{"earlier\n\nsay \"hi\"", "calciforge:main:guest:Review-1", turn.ID, "guest", "terminal", "main"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if files := sent.Attachments; len(files) != 2 || !bytes.Equal(files[0].DataBase64, large) ||
		files[1].Name != "b.txt" || files[1].MIMEType != "text/plain" || string(files[1].DataBase64) != "b" {
		t.Errorf("the %d files differ from those attached", len(files))
	}
	if sent.TimeoutMS != 120_000 || sent.IsCommand || !turns[1].IsCommand || turns[2].IsCommand {
		t.Errorf("got a timeout of %d, and commands %v, %v, %v", sent.TimeoutMS, sent.IsCommand, turns[1].IsCommand, turns[2].IsCommand)
	}
}

func TestBridgeHaltsARunOnlyOnAStop(t *testing.T) {
	fake, r := startBridge(t)
	r.abandon(t, adapters.ErrTimedOut)
	r.abandon(t, adapters.ErrShutdown)
	stopped := r.abandon(t, adapters.ErrStopped)
	fake.with(func() {
		if !slices.Equal(fake.stopped, []string{stopped.ID}) {
			t.Errorf("halted %q, want only %q", fake.stopped, stopped.ID)
		}
	})
}

func TestBridgeRunsATurnOnceAcrossARestart(t *testing.T) {
	for _, foreign := range []bool{false, true} {
		fake, r := startBridge(t)
		fake.with(func() { fake.foreign = foreign })
		turn := r.abandon(t, adapters.ErrShutdown)
		r.Restart()
		go func() {
			adaptertest.Eventually(t, "the plugin is asked again", func() (asked bool) {
				fake.with(func() { asked = len(fake.requests) == 3 || foreign && len(fake.requests) == 2 })
				return asked
			})
			fake.callBack(object{"sessionKey": "calciforge:main:owner", "message": "done"})
		}()
		result, err := r.resume(t, turn, "calciforge:main:owner", &adaptertest.Recorder{})
		if runs := len(fake.received()); err != nil || result.Text != "done" || runs != 1 {
			t.Errorf("foreign %v: got %q and %v after %d runs", foreign, result.Text, err, runs)
		}
	}
}

func TestBridgeHandsOverATurnThatNeverArrived(t *testing.T) {
	_, r := startBridge(t)
	result, err := r.resume(t, r.Turn("owner", "", "hello"), "calciforge:main:owner", &adaptertest.Recorder{})
	adaptertest.Must(t, err)
	adaptertest.Contains(t, result.Text, "ECHO[hello]")
}

func TestBridgeKeepsWaitingWhenOnlyTheResponseIsLost(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"dropped":           func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy's timeout": func(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) },
	} {
		fake, r := startBridge(t)
		fake.with(func() { fake.loseResponse = lose })
		r.abandon(t, adapters.ErrTimedOut)
		status := fake.callBack(object{"sessionKey": "calciforge:main:owner", "message": "done"})
		if runs := len(fake.received()); runs != 1 || status != http.StatusOK {
			t.Errorf("%s: the turn ran %d times, and its answer got %d", name, runs, status)
		}
	}
}

func TestAWaitingTurnOpensAReplyPortThatWasTakenAtTheStart(t *testing.T) {
	fake, r := startBridge(t)
	turn := r.Turn("owner", "", "hello")
	r.Close()
	endpoint, _ := url.Parse(fake.url)
	addr := net.JoinHostPort("127.0.0.1", fmt.Sprint(fake.replyPort))
	bridge := openclaw.NewBridge(openclaw.Settings{
		ID: "main", AgentID: "main", Endpoint: endpoint, ReplyAddr: addr,
		Token: func() (string, error) { return token, nil }, ReplyToken: func() (string, error) { return replyToken, nil },
	}, r.Host)
	defer bridge.Close()
	squatter, err := net.Listen("tcp", addr)
	adaptertest.Must(t, err)
	if bridge.Start(t.Context()) == nil {
		t.Fatal("it started on a port that is taken")
	}
	adaptertest.Must(t, squatter.Close())

	r.detach(turn.ID, "calciforge:main:owner")
	ctx, giveUp := context.WithTimeout(t.Context(), adaptertest.Patience)
	defer giveUp()
	result, err := routed{bridge, r.ledger}.attend(ctx, turn, func(ctx context.Context) (adapters.Result, error) {
		return bridge.Reattach(ctx, turn, "calciforge:main:owner", &adaptertest.Recorder{})
	})
	adaptertest.Must(t, err)
	adaptertest.Contains(t, result.Text, "ECHO[hello]")
}

func TestAnAgentThatAReloadBringsBackOutlastsItsEarlierAdapter(t *testing.T) {
	fake, r := startBridge(t)
	addr := net.JoinHostPort("127.0.0.1", fmt.Sprint(fake.replyPort))
	next := openclaw.NewBridge(openclaw.Settings{ID: "main", ReplyAddr: addr, ReplyToken: func() (string, error) { return replyToken, nil }}, r.Host)
	adaptertest.Must(t, next.Start(t.Context()))
	defer next.Close()
	r.Close()
	if status := fake.callBack(object{"sessionKey": "k"}); status != http.StatusAccepted {
		t.Errorf("a reply got %d", status)
	}
}

func TestBridgeSaysWhyItCannotHandOver(t *testing.T) {
	t.Parallel()
	fake, _ := startBridge(t)
	nobody := fmt.Sprintf("http://127.0.0.1:%d", check.FreePort(t))
	for _, c := range []struct {
		endpoint, token, hint string
		class                 adapters.Class
	}{
		{fake.url, "not-the-token", "authToken", adapters.NotLoggedIn},
		{fake.url + "/elsewhere", token, "calciforge openclaw plugin", adapters.NotInstalled},
		{nobody, token, "cannot be reached", adapters.Unavailable},
	} {
		r := newRig(t, strings.Replace(agentTOML(c.endpoint, overBridge(check.FreePort(t))), token, c.token, 1))
		if failure := r.Fail(r.Turn("owner", "", "hello")); failure.Class != c.class || !strings.Contains(failure.Sentence, c.hint) {
			t.Errorf("got %s %q, want %s with %q", failure.Class, failure.Sentence, c.class, c.hint)
		}
	}
}

func TestATurnThatNeverReachedTheBridgeAwaitsNoLateAnswer(t *testing.T) {
	_, r := startBridge(t)
	ctx, timeOut := context.WithCancelCause(t.Context())
	settings := openclaw.Settings{ID: "main", AgentID: "main", Token: func() (string, error) {
		timeOut(adapters.ErrTimedOut)
		return "", errors.New("unreadable")
	}}
	_, err := routed{openclaw.NewBridge(settings, r.Host), r.ledger}.Run(ctx, r.Turn("owner", "", "hello"), &adaptertest.Recorder{})
	if waiting, _ := r.Unanswered(t.Context(), "main", "calciforge:main:owner"); !errors.Is(err, adapters.ErrTimedOut) || len(waiting) > 0 {
		t.Errorf("got %v, and %q still wait", err, waiting)
	}
}

func TestBridgeNeedsAReplyTokenAndAFreePort(t *testing.T) {
	fake, r := startBridge(t)
	taken := net.JoinHostPort("127.0.0.1", fmt.Sprint(fake.replyPort))
	for hint, replyToken := range map[string]string{"reply_auth_token": "", "reply_port": replyToken} {
		settings := openclaw.Settings{ID: "other", ReplyAddr: taken, ReplyToken: func() (string, error) { return replyToken, nil }}
		err := openclaw.NewBridge(settings, &adapters.Host{}).Start(t.Context())
		if failure, ok := errors.AsType[*adapters.Failure](err); !ok || !strings.Contains(failure.Sentence, hint) {
			t.Errorf("got %v, want a failure that names %s", err, hint)
		}
	}

	sharing := openclaw.NewBridge(openclaw.Settings{ID: "other", ReplyAddr: taken, ReplyToken: func() (string, error) { return "its own", nil }}, r.Host)
	adaptertest.Must(t, sharing.Start(t.Context()))
	r.Close()
	if status := fake.callBack(object{"sessionKey": "k"}); status != http.StatusUnauthorized {
		t.Errorf("the port that another agent still uses answered a closed agent's token with %d", status)
	}
	adaptertest.Must(t, sharing.Close())
	if status := fake.callBack(object{"sessionKey": "k"}); status != 0 {
		t.Errorf("the port is still open, and answered %d", status)
	}
}
