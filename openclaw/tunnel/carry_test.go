package tunnel_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/openclaw/tunnel"
)

func TestAProxysClientIsCarriedToTheHost(t *testing.T) {
	var near tunnel.Near
	defer near.Close()
	supervisor, inside := httptest.NewServer(http.HandlerFunc(near.Accept)), httptest.NewServer(&near)
	defer supervisor.Close()
	defer inside.Close()
	far, err := tunnel.Dial(t.Context(), supervisor.Listener.Addr().String(), "", tunnel.Carried(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintln(conn, r.Method, r.RequestURI, r.Header.Get("Proxy-Authorization"), string(body))
		line, _ := buffered.ReadString('\n')
		fmt.Fprint(conn, line)
	})), slog.New(slog.DiscardHandler))
	check.Must(t, err)
	defer far.Close()

	for request, want := range map[string]string{
		"CONNECT site.test:443 HTTP/1.1\r\nHost: site.test:443\r\nProxy-Authorization: key\r\n\r\n":                   "CONNECT site.test:443 key \n",
		"POST http://site.test/a HTTP/1.1\r\nHost: site.test\r\nContent-Length: 2\r\n\r\nhi":                          "POST http://site.test/a  hi\n",
		"PUT http://site.test/ HTTP/1.1\r\nHost: site.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n": "PUT http://site.test/  hi\n",
	} {
		conn, err := net.Dial("tcp", inside.Listener.Addr().String())
		check.Must(t, err)
		check.Must(t, conn.SetDeadline(time.Now().Add(check.Patience)))
		fmt.Fprint(conn, request)
		answers := bufio.NewReader(conn)
		first, _ := answers.ReadString('\n')
		check.Equal(t, first, want)
		fmt.Fprintln(conn, "and then")
		rest, err := io.ReadAll(answers) // to the host's hanging up
		check.Must(t, err, conn.Close())
		check.Equal(t, string(rest), "and then\n")
	}
}
