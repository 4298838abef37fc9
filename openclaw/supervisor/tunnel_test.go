package supervisor_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/calciforge/calciforge/openclaw/tunnel"
)

func TestTheTunnelStreamsToWhicheverHostDialledLast(t *testing.T) {
	t.Parallel()
	b := start(t, options(t))
	release := make(chan struct{})
	dial := func(name, token string) (*tunnel.Far, error) {
		return tunnel.Dial(t.Context(), b.addr, token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintln(w, name, r.URL.Path, r.Header.Get("Authorization"), size)
			_ = http.NewResponseController(w).Flush()
			<-release
		}), b.Log)
	}
	defer close(release)
	firstLine := func() string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+b.near+"/v1/x", strings.NewReader(strings.Repeat("x", 5<<20)))
		request.Header.Set("Authorization", "key")
		response, err := client.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		return line
	}
	if _, err := dial("stranger", "wrong"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong token: %v", err)
	}

	early := make(chan string)
	go func() { early <- firstLine() }()
	first, err := dial("first", token)
	must(t, err)
	if got := <-early; got != "first /v1/x key 5242880\n" {
		t.Errorf("got %q", got)
	}
	second, err := dial("second", token)
	must(t, err)
	<-first.Closed()
	for range 2 { // a refusal that closes its connection leaves the tunnel open
		if got := firstLine(); !strings.HasPrefix(got, "second ") {
			t.Errorf("got %q", got)
		}
	}
	second.Close()
	<-second.Closed()
}

// BenchmarkProxy sends each request both straight to the gateway and through the supervisor.
func BenchmarkProxy(b *testing.B) {
	bench := start(b, options(b, hasKey))
	bench.reach("GET /x", owner)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	var took [2][]time.Duration
	for b.Loop() {
		for i, addr := range []string{fmt.Sprintf("127.0.0.1:%d", bench.GatewayPort), bench.addr} {
			request, _ := http.NewRequest(http.MethodGet, "http://"+addr+"/x", nil)
			request.Header = header(owner)
			began := time.Now()
			response, err := transport.RoundTrip(request)
			must(b, err)
			_, _ = io.Copy(io.Discard, response.Body)
			must(b, response.Body.Close())
			took[i] = append(took[i], time.Since(began))
		}
	}
	for i, unit := range []string{"direct-median-µs", "proxied-median-µs"} {
		slices.Sort(took[i])
		b.ReportMetric(float64(took[i][len(took[i])/2].Microseconds()), unit)
	}
}
