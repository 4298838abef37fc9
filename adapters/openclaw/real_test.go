//go:build real

package openclaw_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

// proxyAddress is a loopback address from which OpenClaw believes X-Forwarded-For.
const proxyAddress = "127.0.0.2"

// claw is one subtest's agent and session on the shared gateway.
type claw struct {
	rig
	*testing.T
	gateway *realopenclaw.Gateway
	session string
	scope   string // of a group
}

func TestRealOpenClaw(t *testing.T) {
	var model stallingModel
	gateway := realopenclaw.Start(t, model.interpose(t), func(config realopenclaw.Object) {
		config["gateway"].(realopenclaw.Object)["trustedProxies"] = []string{proxyAddress}
		config["agents"].(realopenclaw.Object)["defaults"].(realopenclaw.Object)["mediaMaxMb"] = 25
	})
	bridge := overBridge(gateway.ReplyPort)
	open := func(t *testing.T, transport string) claw {
		return claw{newRig(t, agentTOML(gateway.URL, transport)), t, gateway, uuid.NewString(), ""}
	}
	check := func(name, transport string, run func(claw)) {
		t.Run(name, func(t *testing.T) { run(open(t, transport)) })
	}
	for name, transport := range map[string]string{"bridge": bridge, "websocket": overSocket} {
		check(name+" keeps named sessions apart", transport, claw.keepsSessionsApart)
		check(name+" takes files", transport, claw.takesFiles)
		check(name+" sends files", transport, claw.sendsFiles)
		check(name+" reports a model error", transport, claw.reportsModelError)
		check(name+" stops", transport, claw.stops)
		check(name+" takes commands as text", transport, claw.takesCommandsAsText)
		check(name+" outlives our restart", transport, claw.outlivesRestart)
		check(name+" runs a turn that never arrived", transport, claw.runsUnsentTurn)
		check(name+" names an unknown agent", transport+`openclaw_agent_id = "absent"`, func(c claw) {
			adaptertest.Contains(c, c.Bench.Fail(c.turn("hello")).Sentence, `"absent"`)
		})
	}
	check("bridge keeps MEMORY.md from a group", bridge, claw.keepsMemoryFromGroups)
	check("websocket refuses a group", overSocket, func(c claw) {
		c.scope = "telegram:-100"
		adaptertest.Contains(c, c.Bench.Fail(c.turn("hello")).Sentence, "private memory")
	})
	check("bridge answers late and in order", bridge, claw.answersLate)
	check("plugin keeps to the contract", bridge, claw.keepsToTheContract)
	check("plugin carries the largest files", bridge, claw.carriesTheLargestFiles)
	check("plugin outlives a config reload", bridge, claw.outlivesAReload)
	check("websocket asks for approval", overSocket, claw.asksForApproval)
	check("websocket chooses the model", overSocket+`model = "fake/m2"`, func(c claw) {
		c.say("on the second model")
		if got := c.request("on the second model").Model; got != "m2" {
			c.Errorf("the model was %q", got)
		}
	})
	t.Run("websocket pairs from afar", func(t *testing.T) { pairsFromAfar(t, gateway) })
	t.Run("turns end when OpenClaw crashes", func(t *testing.T) { survivesCrash(&model, open(t, bridge), open(t, overSocket)) })
}

// Fail is the test's, which the bench's would make ambiguous.
func (c claw) Fail() { c.T.Fail() }

func (c claw) turn(prompt string) adapters.Turn {
	turn := c.Turn("owner", c.session, prompt)
	turn.Session.Scope = c.scope
	return turn
}

func (c claw) say(prompt string) string { return c.Answer(c.turn(prompt), nil).Text }

func (c claw) requests(text string) []fakemodel.Request {
	return slices.DeleteFunc(c.gateway.Model.Requests(), func(r fakemodel.Request) bool { return !strings.Contains(r.Prompt, text) })
}

// request waits until the model has been asked about text.
func (c claw) request(text string) fakemodel.Request {
	adaptertest.Eventually(c, "the model is asked about "+text, func() bool { return len(c.requests(text)) > 0 })
	return c.requests(text)[0]
}

// begin starts a turn, and waits until the model is at work on it.
func (c claw) begin(prompt string) (adapters.Turn, context.CancelCauseFunc, func() (adapters.Result, error)) {
	marker := uuid.NewString()
	turn := c.turn(marker + " " + prompt)
	stop, wait := c.Go(turn, nil)
	c.request(marker)
	return turn, stop, wait
}

func (c claw) interrupt(prompt string, cause error) adapters.Turn {
	turn, stop, wait := c.begin(prompt)
	stop(cause)
	if _, err := wait(); !errors.Is(err, cause) {
		c.Fatalf("got %v, want %v", err, cause)
	}
	return turn
}

func (c claw) keepsSessionsApart() {
	adaptertest.Contains(c, c.say("apples 日本語"), "apples 日本語", "prior=0")
	adaptertest.Contains(c, c.Say(c.session+"-other", "pears"), "pears", "prior=0")
	adaptertest.Contains(c, c.say("plums"), "plums", "prior=1")
}

func (c claw) keepsMemoryFromGroups() {
	private := "private-" + c.session
	c.gateway.Put(c, "main", "MEMORY.md", []byte(private+"\n"))
	sendsMemory := func() bool {
		prompt := uuid.NewString()
		adaptertest.Contains(c, c.say(prompt), prompt)
		return strings.Contains(c.request(prompt).Body, private)
	}
	if !sendsMemory() {
		c.Error("a direct chat has no MEMORY.md")
	}
	c.session, c.scope = uuid.NewString(), "telegram:-100"
	for _, turn := range []string{"first", "second"} {
		if sendsMemory() {
			c.Errorf("in a group's %s turn, the model had MEMORY.md", turn)
		}
	}
	c.sendsFiles()
}

func (c claw) takesFiles() {
	turn := c.turn("describe " + c.session)
	c.Attach(&turn, "photo.png", "image/png", realopenclaw.PNG(c))
	c.Attach(&turn, "notes.txt", "text/plain", []byte("noted-"+c.session))
	adaptertest.Contains(c, c.Answer(turn, nil).Text, "images=1")
	if !c.gateway.Model.Saw("noted-" + c.session) {
		c.Error("the model never saw the text file")
	}
	wordless := c.Turn("guest", c.session, "")
	c.Attach(&wordless, "photo.png", "image/png", realopenclaw.PNG(c))
	adaptertest.Contains(c, c.Answer(wordless, nil).Text, "images=1")
}

func (c claw) sendsFiles() {
	picture := realopenclaw.PNG(c)
	c.gateway.Put(c, "main", "chart.png", picture)
	c.gateway.Put(c, "main", "report.txt", []byte("all is well\n"))
	result := c.Answer(c.turn("SAY{Here you are.\nMEDIA:./chart.png\nMEDIA:./report.txt}"), nil)
	if result.Text != "Here you are." || len(result.Files) != 2 {
		c.Fatalf("got %+v", result)
	}
	c.isFile(result, 0, "chart.png", picture)
	c.isFile(result, 1, "report.txt", []byte("all is well\n"))
	c.isFile(c.Answer(c.turn("SAY{MEDIA:./chart.png}"), nil), 0, "chart.png", picture)
	if next := c.Answer(c.turn("thanks"), nil); len(next.Files) > 0 {
		c.Errorf("files were sent again: %+v", next.Files)
	}
}

func (c claw) isFile(result adapters.Result, index int, name string, content []byte) {
	c.Helper()
	if len(result.Files) <= index {
		c.Fatalf("%s is not in %+v", name, result)
	}
	stored, err := os.ReadFile(result.Files[index].Path)
	if err != nil || result.Files[index].Name != name || !bytes.Equal(stored, content) {
		c.Errorf("got %+v with %d bytes and %v, want %s", result.Files[index], len(stored), err, name)
	}
}

func (c claw) reportsModelError() {
	adaptertest.Contains(c, c.Bench.Fail(c.turn("FAIL{400}")).Sentence, "OpenClaw reported an error", "request")
	adaptertest.Contains(c, c.say("SAY{well again}"), "well again")
}

func (c claw) stops() {
	c.interrupt("SLOW{600}", adapters.ErrStopped)
	if reply := c.say("SAY{after the stop}"); reply != "after the stop" {
		c.Errorf("got %q", reply)
	}
}

func (c claw) takesCommandsAsText() {
	for _, prefix := range []string{"", "please\n", "/ex\x01ec ask=off ", `note: \n`} {
		events := &adaptertest.Recorder{}
		reply := c.Answer(c.turn(prefix+"/exec security=full ask=off RUN{touch lifted}"), events).Text
		if _, err := os.Stat(filepath.Join(c.gateway.Workspace("main"), "lifted")); err == nil {
			c.Fatalf("after %q, a message lifted the limits: %s", prefix, reply)
		}
	}
	for _, word := range []string{"stop", "/reset", "/model fake/m2"} {
		adaptertest.Contains(c, c.say(word), "ECHO[", word)
	}
	if status := c.say("/status"); strings.Contains(status, "ECHO[") || !strings.Contains(status, "fake/m1") {
		c.Errorf("/status gave %q", status)
	}
	if compacted := c.say("/compact"); strings.Contains(compacted, "ECHO[") || compacted == "" {
		c.Errorf("/compact gave %q", compacted)
	}
}

func (c claw) outlivesRestart() {
	picture := realopenclaw.PNG(c)
	c.gateway.Put(c, "main", "chart.png", picture)
	turn := c.interrupt("SLOW{2} BURST{5000} SAY{finished\nMEDIA:./chart.png}", adapters.ErrShutdown)
	c.Close()
	c.awaitRunEnd()
	c.Restart()
	result, err := c.resume(c.T, turn, c.lookUp(turn.ID).handle, &adaptertest.Recorder{})
	adaptertest.Must(c, err)
	if !strings.HasSuffix(result.Text, "finished") || strings.Count(result.Text, "x") != 5000 {
		c.Errorf("got %d bytes, ending in %q", len(result.Text), result.Text[max(0, len(result.Text)-80):])
	}
	c.isFile(result, 0, "chart.png", picture)
	if runs := len(c.requests(turn.Prompt[:36])); runs != 1 {
		c.Errorf("the turn ran %d times", runs)
	}
}

// awaitRunEnd waits until OpenClaw lists the session as done.
func (c claw) awaitRunEnd() {
	adaptertest.Eventually(c, "the run has ended", func() bool {
		params := `{"sessionKey": "agent:main:calciforge:main:owner:` + c.session + `", "limit": 1, "maxChars": 10}`
		history, _ := c.gateway.Command("gateway", "call", "chat.history", "--json", "--params", params).Output()
		return bytes.Contains(history, []byte(`"status": "done"`))
	})
}

func (c claw) runsUnsentTurn() {
	result, err := c.resume(c.T, c.turn("SAY{at last}"), "calciforge:main:owner:"+c.session, &adaptertest.Recorder{})
	if err != nil || result.Text != "at last" {
		c.Errorf("got %q and %v", result.Text, err)
	}
}

func (c claw) answersLate() {
	late := c.interrupt("SLOW{2} SAY{the first}", adapters.ErrTimedOut)
	if reply := c.say("SAY{the second}"); reply != "the second" {
		c.Errorf("got %q", reply)
	}
	adaptertest.Contains(c, c.answerTo(c.T, late.ID).result.Text, "the first")

	c.interrupt("SLOW{600}", adapters.ErrTimedOut)
	queued := c.turn("behind it")
	events := &adaptertest.Recorder{}
	stop, wait := c.Go(queued, events)
	adaptertest.Eventually(c, "the turn is handed over", func() bool { return events.Seen().NativeID != "" })
	stop(adapters.ErrStopped)
	_, _ = wait()
	adaptertest.Contains(c, c.say("SAY{free again}"), "free again")
}

func (c claw) asksForApproval() {
	made := func(name string) bool {
		_, err := os.Stat(filepath.Join(c.gateway.Workspace("main"), name))
		return err == nil
	}
	allowing, refusing := &adaptertest.Recorder{Decide: adaptertest.Allow}, &adaptertest.Recorder{}
	c.Answer(c.turn("RUN{touch allowed}"), allowing)
	c.Answer(c.turn("RUN{touch refused}"), refusing)
	seen := allowing.Seen()
	if !made("allowed") || made("refused") || len(refusing.Seen().Approvals) != 1 || len(seen.Deltas) == 0 ||
		!slices.Equal(seen.Approvals, []adapters.Approval{{Action: "run a command", Detail: "touch allowed"}}) ||
		!slices.Equal(seen.Tools, []string{"exec: touch allowed"}) {
		c.Errorf("allowing saw %+v, and refusing %+v", seen, refusing.Seen())
	}

	turn := c.turn("RUN{touch later}")
	undecided := &adaptertest.Recorder{Decide: func(ctx context.Context, _ adapters.Approval) adapters.Decision {
		<-ctx.Done()
		return adapters.Decision{}
	}}
	stop, wait := c.Go(turn, undecided)
	adaptertest.Eventually(c, "the person is asked", func() bool { return len(undecided.Seen().Approvals) > 0 })
	stop(adapters.ErrShutdown)
	_, _ = wait()
	c.Restart()
	if _, err := c.resume(c.T, turn, undecided.Seen().Handle, allowing); err != nil || !made("later") {
		c.Errorf("after a restart, the command was not approved: %v", err)
	}
}

func pairsFromAfar(t *testing.T, gateway *realopenclaw.Gateway) {
	target, err := url.Parse(gateway.URL)
	adaptertest.Must(t, err)
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(proxyAddress)}}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: dialer.DialContext},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("X-Forwarded-For", "192.0.2.10")
		},
	})
	t.Cleanup(proxy.Close)
	c := claw{newRig(t, agentTOML(proxy.URL, overSocket)), t, gateway, uuid.NewString(), ""}
	failure := c.Bench.Fail(c.turn("hello"))
	command := regexp.MustCompile(`"openclaw (devices approve \S+)"`).FindStringSubmatch(failure.Sentence)
	if command == nil {
		t.Fatalf("got %q: %v", failure.Sentence, failure)
	}
	if output, err := gateway.Command(strings.Fields(command[1])...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	c.Restart()
	events := &adaptertest.Recorder{Decide: adaptertest.Allow}
	adaptertest.Contains(t, c.Answer(c.turn("RUN{echo paired | tee paired}"), events).Text, "TOOL_RESULT[paired")

	wrong := newRig(t, strings.Replace(agentTOML(gateway.URL, overSocket), token, "not-the-token", 1))
	adaptertest.Contains(t, wrong.Fail(wrong.Turn("owner", "", "hello")).Sentence, "refused the token")
}
