package egress_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

const reference = "{{secret:KEY}}"

func TestAnyValueArrivesWholeInEveryPartOfARequest(t *testing.T) {
	arrived := make(chan []string, 1)
	s := newScene(t, func(_ http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		form := r.PostFormValue("k")
		body, _ := io.ReadAll(r.Body)
		inBody := form + string(body)
		switch r.Header.Get("Content-Type") {
		case "application/json":
			_ = json.Unmarshal(body, &inBody)
		case "text/xml":
			_ = xml.Unmarshal(body, &inBody)
		}
		arrived <- []string{strings.TrimPrefix(r.URL.Path, "/bot"), r.URL.Query().Get("raw"), r.URL.Query().Get("escaped"), r.Header.Get("X-Key"), password, inBody}
	})
	bodies := map[string]string{
		"application/json": `"` + reference + `"`, "text/xml": "<k>" + reference + "</k>", "text/plain": reference,
		"application/x-www-form-urlencoded": "k=" + url.QueryEscape(reference),
	}
	rapid.Check(t, func(r *rapid.T) {
		value := rapid.StringMatching(`k[ -~é]{8,20}z`).Draw(r, "value")
		t.Setenv("KEY", value)
		server := rapid.SampledFrom([]string{s.allowed.URL, s.plain.URL}).Draw(r, "server")
		kind := rapid.SampledFrom([]string{"application/json", "text/xml", "text/plain", "application/x-www-form-urlencoded"}).Draw(r, "type")
		answer := s.send(http.MethodPost, server+"/bot"+reference+"?raw="+reference+"&escaped="+url.QueryEscape(reference), bodies[kind],
			"Content-Type", kind, "X-Key", reference, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+reference)))
		if !strings.HasPrefix(answer, "status 200") {
			r.Fatal(answer)
		}
		for i, got := range <-arrived {
			if got != value {
				r.Errorf("part %d arrived as %q", i, got)
			}
		}
	})
}

func TestWhatIsNotAllowedReachesNoServer(t *testing.T) {
	var reached atomic.Int32
	s := newScene(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	check.Contains(t, s.get(s.other.URL, "X-Key", reference), "status 403", "KEY may not go to")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", "{{secret:HOMELESS}}"), "status 403", "HOMELESS may not go to")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", "{{secret:ABSENT}}{{secret:PATH}}"), "status 403", "claw may not use the secret PATH")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", "{{secret:ABSENT}}"), "status 424", "ABSENT is not set")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", "{{secret:{{secret:KEY}}}}"), "status 400", "malformed")
	check.Contains(t, s.get(s.unlisted.URL), "status 403", "private address")
	check.Contains(t, s.get("http://"+s.unlisted.Listener.Addr().String(), "X-Key", reference), "status 403", "unencrypted")
	check.Contains(t, s.send(http.MethodPut, s.allowed.URL, reference, "Content-Type", "image/png"), "status 415")
	check.Contains(t, s.send(http.MethodPut, s.allowed.URL, reference+strings.Repeat("x", 8<<20-len(reference)+1)), "status 413")
	t.Setenv("KEY", "two\r\nLines: yes")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", reference), "status 400", "line break")

	s.use(`upstream_ca_file = "roots.pem"`, "")
	check.Contains(t, s.get(s.allowed.URL), "status 502", "certificate")
	s.use("[security]", "[security]\nscan_outbound = true")
	check.Contains(t, s.send(http.MethodPost, s.other.URL, "-----BEGIN RSA PRIVATE KEY-----"), "status 403", "a private key")
	s.use("claw =", "another =")
	check.Contains(t, s.get(s.allowed.URL), "status 403", "no longer") // in the tunnel that is open
	check.Contains(t, s.get(s.plain.URL), "status 407")
	s.become("guest")
	check.Contains(t, s.get(s.allowed.URL, "X-Key", reference), "status 403", "guest may not use")
	for _, user := range []*url.Userinfo{nil, url.UserPassword("guest", "wrong")} {
		s.transport = &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: s.bind, User: user})}
		check.Contains(t, s.get(s.plain.URL), "status 407")
		check.Contains(t, s.get(s.allowed.URL), "Proxy Authentication Required")
	}
	check.Equal(t, reached.Load(), 0)
	check.Contains(t, s.audit(), `"agent":"guest"`, `"decision":"refused"`, `"decision":"failed"`, "wrong password")
}

func TestARedirectIsJudgedAfresh(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to+"?k="+url.QueryEscape(r.URL.Query().Get("k")), http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprint(w, "arrived: ", r.URL.Query().Get("k") == key)
	})
	check.Contains(t, s.get(s.allowed.URL+"?to="+s.other.URL, "X-Key", reference), "status 403", "may not go to")
	check.Contains(t, s.get(s.allowed.URL+"?k="+reference+"&to="+s.other.URL), "arrived: false")
}

func TestEchoesAreMasked(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", r.Header.Get("X-Key"))
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		dump, _ := httputil.DumpRequest(r, true)
		quoted, _ := json.Marshal(key)
		for _, c := range append(append(dump, quoted...), "the end: pl"...) {
			_, _ = w.Write([]byte{c})
			w.(http.Flusher).Flush()
		}
	})
	for _, kind := range []string{"text/plain", "text/event-stream", "application/octet-stream"} {
		answer := s.get(s.allowed.URL+"?k="+reference, "X-Key", reference, "Accept", kind,
			"Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+reference)))
		check.Contains(t, answer, "X-Echo:[[secret]]", "?k=[secret] ", "Basic [secret]", `"[secret]"the end: pl`)
		check.Lacks(t, answer, "nted", "Proxy-Authorization")
	}
	check.Contains(t, s.audit(), `"decision":"filled","secrets":["KEY"]`, `"decision":"allowed","status":200`)
	check.Lacks(t, s.audit(), "nted")
}

func TestNoSecretIsSentWithoutARecord(t *testing.T) {
	s := newScene(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	check.Must(t, os.Mkdir(filepath.Join(s.dir, "egress", "audit.jsonl"), 0o700))
	check.Contains(t, s.get(s.allowed.URL, "X-Key", reference), "status 503", "audit log")
}

func TestMistakesInTheConfigAreNamed(t *testing.T) {
	s := newScene(t, nil)
	for _, c := range [][3]string{
		{`ABSENT = [`, `ABSENT = ["https://example.com/v1", `, "write a host alone"},
		{`ABSENT = [`, `ABSENT = ["*", `, "write a host alone"},
		{`guest = []`, `guest = ["{{secret:KEY}}"]`, "names of secrets"},
		{s.bind, "8888", "bind"},
	} {
		_, err := s.load(c[0], c[1])
		check.Contains(t, fmt.Sprint(err), c[2])
	}
}

func TestJSONIsFilledAsJSONUnderAClientsDefaultType(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) {
		var body any
		_ = json.NewDecoder(r.Body).Decode(&body)
		fmt.Fprint(w, "arrived: ", strings.Contains(fmt.Sprint(body), key))
	})
	for _, kind := range []string{"application/x-www-form-urlencoded", "text/plain;charset=UTF-8", ""} {
		for _, body := range []string{`{"k":"%s"}`, "{\n  \"k\": \"%s\"\n}\n", ` ["%s"]`} {
			check.Contains(t, s.send(http.MethodPost, s.allowed.URL, fmt.Sprintf(body, reference), "Content-Type", kind), "arrived: true")
		}
	}
}

func TestFillingAPathKeepsItsOtherEscapes(t *testing.T) {
	s := newScene(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	for _, server := range []string{s.allowed.URL, s.plain.URL} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server, nil)
		check.Must(t, err)
		request.URL.Opaque = "//" + request.URL.Host + "/group%2Fproject/" + reference // with bare braces, as curl -g sends it
		response, err := s.transport.RoundTrip(request)
		check.Must(t, err)
		path, _ := io.ReadAll(response.Body)
		check.Must(t, response.Body.Close())
		check.Equal(t, string(path), "/group%2Fproject/[secret]")
	}
}

func TestALaterEchoIsMaskedInsideOtherText(t *testing.T) {
	spellings := []string{"pl%40nted%20%22v%26lue%22/%2B%3C1%3E", "pl%2540nted%2520%2522v%2526lue%2522%252F%252B%253C1%253E"}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(user+key+" and more")))
	}
	s := newScene(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Join(spellings, "\n")) })
	s.get(s.allowed.URL, "X-Key", reference)
	check.Equal(t, strings.Count(s.get(s.allowed.URL), "[secret]"), len(spellings))
}

func TestASecretStoredWhileTheProxyRunsIsMasked(t *testing.T) {
	const value = "stored-later-1"
	s := newScene(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "it is ", value) })
	check.Must(t, secrets.NewStore(s.dir).Set(map[string]string{"LATER": value}, false))
	check.Contains(t, s.get(s.other.URL), "it is [secret]")
}
