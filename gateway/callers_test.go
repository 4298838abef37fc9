package gateway_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/check"
)

const guest = "[[proxy.agents]]\nid = \"guest\"\napi_key = \"guest-key\"\n"

func TestOnceAnyKeyIsConfiguredARequestNeedsOne(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+guest)
	s.ask("a", "X-Agent-Id", "guest").has(401, "unauthorized")
	s.ask("a", bearer("wrong")...).has(401)
	for _, path := range []string{"/v1/models", "/metrics", "/v1/tools/manifest", "/control/local/current"} {
		s.call(path, "").has(401)
	}
	for _, path := range []string{"/v1/audio/speech", "/v1/messages", "/control/local/switch"} {
		s.call(path, "{}").has(401)
	}
	check.Equal(t, p.models(), "")
	s.ask("a", bearer("guest-key")...).has(200)
	s.ask("a", "X-Api-Key", "guest-key").has(200)
	s.call("/health", "").has(200, `"status":"healthy"`, "1.2.3")
}

func TestAKeyThatCannotBeReadLocksTheGateway(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, nil).config()+`api_key_file = "missing"`)
	s.ask("a").has(401)
	s.ask("a", bearer("")...).has(401)
	check.Contains(t, s.Run(t.Context()).Error(), "needs a key")
}

func TestWebPagesCannotUseAGatewayWithoutAKey(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, nil).config())
	s.ask("a", "Origin", "https://page.example").has(403)
	s.ask("a", "Host", "rebound.example").has(403)
	s.call("/gateway", "", "Host", "rebound.example").has(403)
}

func TestAccessIsCheckedOnTheWholePlan(t *testing.T) {
	t.Parallel()
	for lists, verdicts := range map[string]map[string]int{
		`allowed_models = ["both"]`:                             {"both": 200, "a": 403, "fast": 403},
		`allowed_models = ["a"]`:                                {"both": 403, "a": 200, "fast": 200, "ab": 403},
		`allowed_models = ["a", "b"]`:                           {"both": 200},
		`blocked_models = ["b"]`:                                {"both": 403, "a": 200, "B": 403},
		"allowed_models = [\"fast\"]\nblocked_models = [\"a\"]": {"fast": 403},
	} {
		s := serve(t, newProvider(t, nil).config()+guest+lists+cascade+shortcut)
		for model, status := range verdicts {
			if got := s.ask(model, bearer("guest-key")...).status; got != status {
				t.Errorf("%s: %s got %d", lists, model, got)
			}
		}
	}
}

func TestASecondModelCannotGetAroundAnAccessList(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+guest+`allowed_models = ["a*"]`)
	for body, status := range map[string]int{
		`{"model":"a","model":"b"}`: 400, `{"model":"b","model":"a"}`: 400, `{"model":"a","mod\u0065l":"b"}`: 400,
		`{"model":"a","MODEL":"b"}`: 400, `{"model":"a","models":["b"]}`: 403, `{"x":{"model":"a"},"model":"b"}`: 403,
		`{"model":"a,b"}`: 403, `{"model":"a","providerOptions":{"gateway":{"models":["b"]}}}`: 403,
	} {
		s.call(chatPath, body, bearer("guest-key")...).has(status)
	}
	check.Equal(t, p.models(), "")
}

func TestAnotherSpellingOfAnAllowedNameLeadsToTheSameModel(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil)
	s := serve(t, p.config()+guest+`allowed_models = ["fast", "both"]`+cascade+shortcut)
	s.ask("FAST", bearer("guest-key")...).has(200)
	s.ask("Both", bearer("guest-key")...).has(200)
	check.Equal(t, p.models(), "a a")
}

func TestOnlyAllowAllServesUnlistedCallers(t *testing.T) {
	t.Parallel()
	for policy, status := range map[string]int{"allow_all": 200, "allow_configured": 403, "deny_all": 403} {
		s := serve(t, newProvider(t, nil).config()+"api_key = \"main-key\"\ndefault_policy = \""+policy+"\"\n"+guest)
		s.ask("a", "Authorization", "Bearer main-key", "X-Agent-Id", "guest").has(status)
		s.ask("a", bearer("guest-key")...).has(200)
		s.call("/metrics", "", bearer("guest-key")...).has(403)
	}
}

func TestRateLimitsBindOnlyTheirCaller(t *testing.T) {
	t.Parallel()
	p := newProvider(t, script{"costly": says(200, `{"usage":{"prompt_tokens":5,"completion_tokens":5000}}`)})
	for limit, model := range map[string]string{"rate_limit_rpm = 1": "a", "rate_limit_tpm = 1000": "costly"} {
		s := serve(t, p.config()+"api_key = \"main-key\"\n"+guest+limit)
		s.ask(model, bearer("guest-key")...).has(200)
		if s.ask("a", bearer("guest-key")...).has(429, "rate_limit_exceeded").header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
		s.ask("a", bearer("main-key")...).has(200)
	}
	s := serve(t, p.config()+guest+"rate_limit_tpm = 1000")
	s.call(chatPath, question("a", `"system":"`+strings.Repeat("x", 9000)+`",`), bearer("guest-key")...).has(400, "may use only 1000 a minute")
}

func TestACallerAddedInCodeHasAHandlerToItself(t *testing.T) {
	t.Parallel()
	s := serve(t, newProvider(t, nil).config())
	tunnel := httptest.NewServer(s.HandlerFor("container", "its-key"))
	defer tunnel.Close()
	s.url = tunnel.URL
	s.ask("a").has(401)
	s.ask("a", bearer("its-key")...).has(200)
}
