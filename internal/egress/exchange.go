package egress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/elazarl/goproxy"

	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/secrets"
)

// maxHeld is how much of a body is in memory at once.
const maxHeld = 8 << 20

// refusal is a decision against a request or its response.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// exchange is one request and its response. Redirects are not followed: the agent's next request
// is an exchange of its own.
type exchange struct {
	*Policy
	proxy   *Proxy
	from    *caller
	request *http.Request

	address   string         // the URL as the agent wrote it
	names     []string       // of the secrets that it uses
	spellings secrets.Masker // those secrets as they were sent
	remark    string         // what the scanner noticed and let pass
}

func (e *exchange) run() *http.Response {
	e.address = e.request.URL.String()
	response, err := e.forward()
	if err == nil {
		_ = e.record("allowed", response.StatusCode, e.remark)
		return response
	}
	status, reason := e.recordFailure(err)
	response = goproxy.NewResponse(e.request, "text/plain; charset=utf-8", status, "Calciforge stopped this request: "+reason+"\n")
	response.TransferEncoding = nil
	if e.request.Method == http.MethodHead {
		response.Body = http.NoBody
	}
	return response
}

func (e *exchange) record(decision string, status int, reason string) error {
	return e.proxy.record(e.Policy, record{
		Agent: e.from.agent, Method: e.request.Method, Host: e.request.URL.Host, Decision: decision, Status: status, Secrets: e.names, Reason: reason,
	})
}

func (e *exchange) recordFailure(err error) (status int, reason string) {
	decision, status := "failed", http.StatusBadGateway
	if refused, ok := errors.AsType[*refusal](err); ok {
		decision, status, err = "refused", refused.status, refused
	}
	reason = e.hide(err.Error())
	_ = e.record(decision, status, reason)
	return status, reason
}

func (e *exchange) hide(text string) string { return e.secrets.Hide(e.spellings.Hide(text)) }

// isConversation reports whether the request goes to a model, or is an agent's reply to us. Such a
// body speaks of placeholders, and filling them in would put the secret into the conversation.
func (e *exchange) isConversation() bool {
	target := e.request.URL
	sends := e.request.Method == http.MethodPost || e.request.Header.Get("Upgrade") != ""
	return sends && (e.models.include(target) || e.private.include(target) && strings.HasSuffix(target.Path, callback.Path))
}

func (e *exchange) forward() (*http.Response, error) {
	if !e.admits(e.from.agent) {
		return nil, refuse(http.StatusForbidden, "%s may no longer use the proxy", e.from.agent)
	}
	e.secrets.Refresh()
	transport, err := e.transport()
	if err != nil {
		return nil, err
	}
	if err := e.prepare(); err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(e.request)
	if err != nil {
		return nil, err
	}
	if err := e.inspect(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (e *exchange) prepare() error {
	r := e.request
	if upgrade := r.Header.Get("Upgrade"); r.Method == http.MethodConnect || upgrade != "" && !strings.EqualFold(upgrade, "websocket") {
		r.Header.Del("Upgrade") // any other protocol would pass unread
		r.Header.Del("Connection")
	}
	r.Host = r.URL.Host
	r.Header.Del("Expect")
	if _, named := r.Header["User-Agent"]; !named {
		r.Header.Set("User-Agent", "")
	}
	// A range of compressed bytes cannot be read, and a compressor holds a stream back.
	if e.isConversation() || r.Header.Get("Range") != "" || !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		r.Header.Set("Accept-Encoding", "identity")
	} else {
		r.Header.Set("Accept-Encoding", "gzip")
	}
	if e.isConversation() {
		_, err := e.fill(nil)
		return err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxHeld+1))
	if err != nil {
		return err
	}
	if err := e.scanRequest(body); err != nil {
		return err
	}
	if len(body) > maxHeld {
		if placeholder.Match(body) {
			return refuse(http.StatusRequestEntityTooLarge, "secrets are filled into bodies of up to 8 MiB")
		}
		r.Body = readCloser{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}
		_, err := e.fill(nil)
		return err
	}
	if body, err = e.fill(body); err != nil {
		return err
	}
	r.ContentLength, r.TransferEncoding, r.Body = int64(len(body)), nil, http.NoBody
	if len(body) > 0 {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Body, _ = r.GetBody()
	}
	return nil
}

func (e *exchange) scanRequest(body []byte) error {
	if !e.scanner.ScansRequests() {
		return nil
	}
	decoded, err := decompress(bytes.NewReader(body), e.request.Header)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	address, _ := url.PathUnescape(e.address)
	fmt.Fprintln(&content, e.address, address)
	_ = e.request.Header.Write(&content)
	if n, err := content.ReadFrom(io.LimitReader(decoded, maxHeld+1)); err != nil {
		return err
	} else if n > maxHeld || len(body) > maxHeld {
		return refuse(http.StatusRequestEntityTooLarge, "scan_outbound allows bodies of up to 8 MiB")
	}
	verdict := e.scanner.Request(e.request.Context(), e.address, content.Bytes())
	if e.remark = verdict.Reason; verdict.Blocked {
		return refuse(http.StatusForbidden, "%s", verdict.Reason)
	}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
