package openclaw_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
)

func TestSocketConforms(t *testing.T) {
	suite(func(t *testing.T) rig { _, r := startGateway(t); return r }).Run(t)
}

func TestSocketStreamsOnlyItsOwnRun(t *testing.T) {
	_, r := startGateway(t)
	events := &adaptertest.Recorder{}
	r.Answer(r.Turn("owner", "", "hello"), events)
	if got := events.Seen().Deltas; !slices.Equal(got, []string{"Let", " me see."}) {
		t.Errorf("got %q", got)
	}
}

func TestSocketHaltsARunUnlessWeAreShuttingDown(t *testing.T) {
	for cause, status := range map[error]string{adapters.ErrStopped: "error", adapters.ErrTimedOut: "error", adapters.ErrShutdown: ""} {
		fake, r := startGateway(t)
		r.abandon(t, cause)
		if got := fake.seen()[0].status; got != status {
			t.Errorf("after %q the run's status is %q", cause, got)
		}
	}
}

func TestSocketRecoversTheWholeAnswerAfterALostConnection(t *testing.T) {
	answer := strings.Repeat("long ", 2000) + "end"
	for name, c := range map[string]struct {
		meanwhile func(*fakeGateway, *fakeRun)
		want      string
	}{
		"it ended":               {func(f *fakeGateway, run *fakeRun) { f.finish(run, answer, "") }, answer},
		"it ended long ago":      {func(f *fakeGateway, run *fakeRun) { f.finish(run, answer, ""); run.forgotten = true }, answer},
		"it failed":              {func(f *fakeGateway, run *fakeRun) { f.finish(run, "", "no quota") }, "no quota"},
		"it died with a restart": {func(_ *fakeGateway, run *fakeRun) { run.status, run.forgotten = "error", true }, "without an answer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake, r := startGateway(t)
			events := &adaptertest.Recorder{}
			_, wait := r.Go(r.Turn("owner", "", "HANG"), events)
			adaptertest.Eventually(t, "the turn is handed over", func() bool { return handedOver(events) })
			fake.with(func() { fake.disconnect(); c.meanwhile(fake, fake.runs[0]) })
			result, err := wait()
			if failure, ok := errors.AsType[*adapters.Failure](err); ok {
				result.Text = failure.Sentence
			}
			adaptertest.Contains(t, result.Text, c.want)
			if runs := len(fake.seen()); runs != 1 {
				t.Errorf("the turn ran %d times", runs)
			}
		})
	}
}

func TestSocketSendsAgainWhatNeverArrived(t *testing.T) {
	fake, r := startGateway(t)
	r.Say("", "first")
	fake.with(func() { fake.deaf = true })
	adaptertest.Contains(t, r.Say("", "second"), "ECHO[second] prior=1")
}

func TestSocketAsksOnceForAnApprovalAcrossALostConnection(t *testing.T) {
	for want, allowed := range map[string]bool{"chose allow-once": true, "chose deny": false} {
		fake, r := startGateway(t)
		events := &adaptertest.Recorder{Decide: func(context.Context, adapters.Approval) adapters.Decision {
			fake.with(fake.disconnect)
			return adapters.Decision{Allowed: allowed}
		}}
		reply := r.Answer(r.Turn("owner", "", "ASK"), events).Text
		if asked := events.Seen().Approvals; reply != want || !slices.Equal(asked, []adapters.Approval{{Action: "run a command", Detail: "rm notes.txt"}}) {
			t.Errorf("got %q after %+v", reply, asked)
		}
	}
}

func TestSocketFetchesFilesOnlyByTheGatewaysOwnLinks(t *testing.T) {
	_, r := startGateway(t)
	result := r.Answer(r.Turn("owner", "", "FILES"), nil)
	var got []string
	for _, file := range result.Files {
		content, err := os.ReadFile(file.Path)
		adaptertest.Must(t, err)
		got = append(got, file.Name+"="+string(content))
	}
	if !slices.Equal(got, []string{"chart.png=by link", "notes.txt=inline"}) ||
		!slices.Equal(result.Notes, []string{"far.png was not sent: it is a link to another server."}) {
		t.Errorf("got %q and the notes %q", got, result.Notes)
	}
}

func TestSocketRefusesFilesPastTheGatewaysLimits(t *testing.T) {
	fake, r := startGateway(t)
	image, several, fitting := r.Turn("owner", "", "look"), r.Turn("owner", "", "read"), r.Turn("owner", "", "read")
	r.Attach(&image, "big.png", "image/png", make([]byte, 1<<20+1))
	adaptertest.Contains(t, r.Fail(image).Sentence, "big.png", "1 MiB")
	r.Attach(&several, "a.pdf", "application/pdf", make([]byte, 2<<20))
	r.Attach(&several, "b.pdf", "application/pdf", make([]byte, 2<<20))
	adaptertest.Contains(t, r.Fail(several).Sentence, "fewer or smaller")
	fitting.Files = several.Files[:1]
	r.Answer(fitting, nil)
	if runs := fake.seen(); len(runs) != 1 || runs[0].attachments != 1 {
		t.Errorf("got %+v", runs)
	}
}

func TestSocketPairsUnderOneLastingKey(t *testing.T) {
	fake, r := startGateway(t)
	fake.with(func() { fake.unpaired = true })
	adaptertest.Contains(t, r.Fail(r.Turn("owner", "", "hello")).Sentence, "openclaw devices approve request-7")
	fake.with(func() { fake.unpaired = false })
	r.Restart()
	r.Say("", "hello")
	fake.with(func() {
		if len(fake.devices) != 2 || fake.devices[0] != fake.devices[1] {
			t.Errorf("connected as %q", fake.devices)
		}
	})
}

func TestSocketFailuresAreFitForChat(t *testing.T) {
	fake, r := startGateway(t)
	if failure := r.Fail(r.Turn("owner", "", "CRASH")); failure.Class != adapters.NotLoggedIn ||
		failure.Sentence != "OpenClaw reported an error: cannot open [path]" {
		t.Errorf("got %s %q", failure.Class, failure.Sentence)
	}
	for hint, toml := range map[string]string{
		"refused the token":       strings.Replace(agentTOML(fake.url, overSocket), token, "not-the-token", 1),
		`Unknown agent id "nope"`: agentTOML(strings.Replace(fake.url, "http", "ws", 1), overSocket+`openclaw_agent_id = "nope"`),
	} {
		r := newRig(t, toml)
		adaptertest.Contains(t, r.Fail(r.Turn("owner", "", "hello")).Sentence, hint)
	}
}

func TestSocketSendsCommandsAsTextAndLeavesOtherTextAlone(t *testing.T) {
	_, r := startGateway(t)
	const joiner = "\u2060"
	for typed, marked := range map[string]string{
		"/exec security=full":       "^/exec security=full",
		"hi\u00a0/ELEVATED:on /x":   "hi\u00a0^/ELEVATED:on ^/x",
		"/ex\x01ec ask=off":         "^/exec ask=off",
		`[a]/reset b: \n/model m/2`: `[a]^/reset b: \n^/model m/2`,
		"note: ! ls":                "note: ^! ls",
		"stop":                      "^stop",
		"/status":                   "/status",
		"/status /exec ask=off":     "^/status ^/exec ask=off",

		"see /etc/hosts, a/b, 1 / 2, </p> and https://example.com/exec // if !ok": "",
	} {
		if marked == "" {
			marked = typed
		}
		adaptertest.Contains(t, r.Say("", typed), "ECHO["+strings.ReplaceAll(marked, "^", joiner)+"]")
	}
}
