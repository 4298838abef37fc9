package listen_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/listen"
)

func TestOnlyLoopbackMayGoWithoutAToken(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1:80": "", "[::1]:80": "", "LocalHost:80": "",
		":80": "add api_key", "0.0.0.0:80": "add api_key", "[::]:80": "add api_key", "localhost.example:80": "add api_key",
		"8080": "a host and a port", "http://127.0.0.1:80": "a host and a port", "127.0.0.1:99999": "a host and a port",
	} {
		err := listen.Check(addr, false, "api_key")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", addr, err, want)
		}
	}
	if err := listen.Check("0.0.0.0:80", true, "api_key"); err != nil {
		t.Errorf("with a token: %v", err)
	}
}

func TestGuard(t *testing.T) {
	for _, c := range []struct {
		token, host, header, value string
		want                       int
	}{
		{"", "127.0.0.1:1", "", "", 200},
		{"", "[::1]", "", "", 200},
		{"", "localhost:1", "Origin", "http://localhost:1", 200},
		{"", "localhost:1", "Origin", "http://localhost:2", 403},
		{"", "localhost:1", "Origin", "null", 403},
		{"", "localhost:1", "Sec-Fetch-Site", "cross-site", 403},
		{"", "rebound.example:1", "", "", 403},
		{"right", "host.example", "Authorization", "bearer right", 200},
		{"right", "localhost", "Authorization", "Bearer wrong", 401},
		{"right", "localhost", "Authorization", "Basic right", 401},
		{"right", "localhost", "", "", 401},
	} {
		r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		r.Host = c.host
		r.Header.Set(c.header, c.value)
		listen.Guard(c.token, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}

func TestAPortInUseIsNamed(t *testing.T) {
	first, err := listen.Open("127.0.0.1:0", false, "token")
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	_, err = listen.Open(first.Addr().String(), false, "token")
	if err == nil || !strings.Contains(err.Error(), "is listening on "+first.Addr().String()) {
		t.Errorf("got %v", err)
	}
}

func TestARequestInFlightFinishesAtShutdown(t *testing.T) {
	listener, err := listen.Open("127.0.0.1:0", false, "token")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error)
	go func() {
		served <- listen.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			stop()
			_, _ = io.WriteString(w, "finished")
		}), slog.New(slog.DiscardHandler))
	}()
	response, err := http.Get("http://" + listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "finished" {
		t.Errorf("got %q", body)
	}
	if err := <-served; err != nil {
		t.Error(err)
	}
}
