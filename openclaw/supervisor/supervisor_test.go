package supervisor_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/calciforge/calciforge/internal/testkit/fakeclaw"
	"github.com/calciforge/calciforge/openclaw/reconcile"
)

func TestOnlyARequestStartsTheGatewayAgain(t *testing.T) {
	t.Parallel()
	b := start(t, options(t, hasKey))
	first := b.reach("GET /x", owner)
	b.expect(200, `{"gateway":"running","status":"ok"}`, "GET /__ci_health")
	must(t, syscall.Kill(first.PID, syscall.SIGTERM))
	b.awaitHealth(`{"exitCode":null,"failedStarts":0,"gateway":"stopped","signal":"SIGTERM","status":"ok"}`)
	b.expect(401, "", "GET /x")
	b.expect(200, "stopped", "GET /__ci_health")

	var asking sync.WaitGroup
	for range 8 {
		asking.Go(func() { b.reach("GET /x", owner) })
	}
	asking.Wait()
	if calls := fakeclaw.Calls(b.Dir); !slices.Equal(calls, []string{"gateway", "gateway"}) {
		t.Errorf("it ran %v", calls)
	}
}

func TestThreeFailedStartsMakeItUnhealthy(t *testing.T) {
	t.Parallel()
	options := options(t, hasKey)
	put(t, options.Dir, "crash", "ENOSPC: no space left on device <b>")
	b := start(t, options)
	for failed := 1; failed < 3; failed++ {
		b.awaitHealth(fmt.Sprintf(`{"exitCode":78,"failedStarts":%d,"gateway":"stopped","signal":null,"status":"ok"}`, failed))
		b.expect(503, "no space left on device &lt;b&gt;", "GET /x", owner, "Accept: text/html")
	}
	b.awaitHealth(`{"exitCode":78,"failedStarts":3,"gateway":"failing","signal":null,"status":"down"}`)
	if calls := strings.Join(fakeclaw.Calls(b.Dir), " "); calls != "gateway doctor gateway doctor gateway" {
		t.Errorf("it ran %s", calls)
	}

	must(t, os.Remove(filepath.Join(b.Dir, "crash")))
	b.reach("GET /x", owner)
	if got := b.expect(503, "failing", "GET /__ci_health"); got.header.Get("Cache-Control") != "no-store" {
		t.Errorf("got %v", got.header)
	}
	b.expect(503, "", "HEAD /__ci_health")
	b.expect(405, "", "POST /__ci_health")
}

func TestAStartThatCannotBeginNamesTheCause(t *testing.T) {
	t.Parallel()
	taken, missing, broken := options(t, hasKey), options(t, hasKey), options(t, hasKey)
	taken.GatewayPort = open(t).Addr().(*net.TCPAddr).Port
	missing.Command = filepath.Join(t.TempDir(), "openclaw")
	put(t, broken.Dir, "openclaw.json", "{\n oops")
	for cause, b := range map[string]*bench{"is listening on": start(t, taken), "not installed": start(t, missing), "line 2": start(t, broken)} {
		b.awaitHealth(`"failedStarts":1`)
		b.expect(503, cause, "GET /x", owner)
	}
}

func TestRestartTakesUpTheNewEnvironment(t *testing.T) {
	t.Parallel()
	b := start(t, options(t, hasKey))
	b.reach("GET /x", owner)
	_, err := b.EditEnv(reconcile.Env{"NEW": "value"})
	must(t, err)
	b.Restart()
	eventually(t, "the variable", func() bool { return slices.Contains(b.reach("GET /env", owner).Env, "NEW=value") })
}

func TestRequestsLookLocalToTheGateway(t *testing.T) {
	t.Parallel()
	options := options(t, hasKey)
	options.BehindProxy = true
	b := start(t, options)
	proxied := []string{"Origin: https://claw.example", "X-Forwarded-Host: claw.example", "X-Forwarded-For: 192.0.2.1",
		"X-Forwarded-Port: 443", "X-Real-IP: 192.0.2.1", "Forwarded: for=192.0.2.1", "Authorization: Basic abc"}
	overHTTP, overSocket := b.reach("GET /x?a=b", proxied...), fakeclaw.Seen{}
	conn, response, err := websocket.DefaultDialer.Dial("ws://"+b.addr+"/", header(proxied...))
	must(t, err)
	defer response.Body.Close()
	defer conn.Close()
	must(t, conn.ReadJSON(&overSocket))

	local := fmt.Sprintf("127.0.0.1:%d", b.GatewayPort)
	for _, seen := range []fakeclaw.Seen{overHTTP, overSocket} {
		if seen.Host != local || seen.Header.Get("Origin") != "http://"+local || seen.Header.Get("Authorization") != "Bearer "+token ||
			strings.Contains(fmt.Sprint(seen.Header), "192.0.2.1") || strings.Contains(fmt.Sprint(seen.Header), "Forwarded") {
			t.Errorf("the gateway saw %+v", seen)
		}
	}
	b.expect(403, "", "GET /x", "Origin: https://other.example")
	b.expect(403, "", "GET /x", "Origin: null")
	b.expect(403, "", "POST /x", "Sec-Fetch-Site: same-site")
}

func TestALoginOpensTheControlUI(t *testing.T) {
	t.Parallel()
	b := start(t, options(t, hasKey, "APP_SEED=dev"))
	b.reach("GET /x", owner)
	if page := b.expect(401, "Log in", "GET /", "Accept: text/html"); strings.Contains(fmt.Sprint(page), token) {
		t.Error("the login page has the token")
	}
	for _, wrong := range []string{"", "dev", token + "x"} {
		b.expect(401, "not the token", "POST /__calciforge/login token="+wrong)
		b.expect(401, "", "GET /x", "Authorization: Bearer "+wrong)
	}
	b.expect(401, "", "GET /", "Connection: Upgrade", "Upgrade: websocket")
	b.expect(401, "", "GET /__calciforge/tunnel", "Connection: Upgrade", "Upgrade: calciforge-tunnel")

	cookie, err := http.ParseSetCookie(b.expect(303, "", "POST /__calciforge/login token="+token).header.Get("Set-Cookie"))
	must(t, err)
	session := "Cookie: " + cookie.Name + "=" + cookie.Value
	location := b.expect(302, "", "GET /?gatewayUrl=ws://other.example&prompt=a+b&ci_auth=old", session).header.Get("Location")
	target, fragment, _ := strings.Cut(location, "#")
	if !cookie.HttpOnly || fragment != "token="+token || !strings.HasSuffix(target, "&draft=a+b") || strings.Contains(target, "gatewayUrl") {
		t.Errorf("sent to %s with %v", location, cookie)
	}
	b.expect(200, "draft", "GET "+target, session)
	b.expect(403, "", "GET /", session, "Origin: http://127.0.0.1:1", "Connection: Upgrade", "Upgrade: websocket")
}

func TestHooksAndTheBridgeKeepTheirOwnTokens(t *testing.T) {
	t.Parallel()
	options := options(t, hasKey, "WAKE=wake-secret", "CALCIFORGE_BRIDGE_TOKEN=bridge-secret", "CALCIFORGE_REPLY_TOKEN=r", "CALCIFORGE_REPLY_URL=http://127.0.0.1:1")
	put(t, options.Dir, "openclaw.json", `{hooks: {enabled: true, token: "${WAKE}"}}`)
	b := start(t, options)
	pid := 0
	for line, secret := range map[string]string{"POST /hooks/wake": "wake-secret", "POST /calciforge/inbound": "bridge-secret"} {
		seen := b.reach(line, "Authorization: Bearer "+secret)
		if pid = seen.PID; seen.Header.Get("Authorization") != "Bearer "+secret {
			t.Errorf("%s: the gateway saw %v", line, seen.Header)
		}
		b.expect(401, "", line)
		for _, other := range []string{"/x", "/hooks/../x", "/hooks/%2e%2e/x", "/hooks/..%5Cx", "/hooksx"} {
			b.expect(401, "", "POST "+other, "Authorization: Bearer "+secret)
		}
	}
	b.expect(401, "", "POST /calciforge/inbound", "Authorization: Bearer wake-secret")

	put(t, b.Dir, "crash", "private output")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	b.awaitHealth("SIGKILL")
	if got := b.expect(503, "", "POST /hooks/wake", "X-OpenClaw-Token: wake-secret"); strings.Contains(got.body, "problem") {
		t.Errorf("got %s", got.body)
	}
}

func TestTheFirstRunPageComesBeforeAnyGateway(t *testing.T) {
	t.Parallel()
	b := start(t, options(t, "APP_SEED=a-seed-that-is-long-enough"))
	const save = "POST /__calciforge/setup "
	b.expect(200, `{"gateway":"setup","status":"ok"}`, "GET /__ci_health")
	b.expect(401, "", save+"provider=xai&key=k")
	b.expect(303, "", "POST /__calciforge/login token=a-seed-that-is-long-enough")
	b.expect(200, "Set up OpenClaw", "GET /", owner)
	b.expect(302, "", "GET /chat", owner)
	b.expect(503, "", "GET /", owner, "Connection: Upgrade", "Upgrade: websocket")
	b.expect(503, "", "POST /hooks/wake")
	for form, problem := range map[string]string{
		"provider=xai": "needs an API key", "provider=xai&key=a%0AB=c": "line breaks", "provider=x&key=k": "Choose a provider",
		"provider=custom&url=example.com": "must begin with", "provider=custom&url=http://127.0.0.1:1": "Name the model",
	} {
		b.expect(400, problem, save+form, owner)
	}
	if calls := fakeclaw.Calls(b.Dir); len(calls) > 0 {
		t.Errorf("it ran %v", calls)
	}

	b.expect(303, "", save+"provider=xai&key=+dummy-key%0A&model=m", owner)
	env := b.reach("GET /env", owner).Env
	config, err := b.Config()
	must(t, err)
	if !slices.Contains(env, "XAI_API_KEY=dummy-key") || !config.Is("xai/m", "agents", "defaults", "model", "primary") {
		t.Errorf("got %v and %s", env, config.Bytes())
	}
}
