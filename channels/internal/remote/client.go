// Package remote holds what channels share in talking to a chat service: HTTP and WebSocket
// clients, reconnecting, and catching up after an outage.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

const (
	callTimeout     = 30 * time.Second
	transferTimeout = 5 * time.Minute
	largeBody       = 64 << 10
	maxAnswer       = 40 << 20 // a file of the largest size, in base64
	idleConnections = 128
)

// Client follows no redirect, and keeps URLs, which may hold credentials, out of its errors.
type Client struct{ *http.Client }

// NewClient returns a client with connections of its own.
func NewClient() Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	// All calls share one HTTP/2 connection, so a dead one must be noticed.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: callTimeout}
	return Client{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Body is what a request carries. The zero Body is none.
type Body struct {
	Data   io.Reader
	Length int64
	Type   string
}

// Object is a JSON object under construction.
type Object = map[string]any

// Encode returns the JSON of a value made of strings, numbers, maps and lists, which cannot fail.
func Encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// JSON returns a body that holds Encode's result.
func JSON(value any) Body {
	data := Encode(value)
	return Body{bytes.NewReader(data), int64(len(data)), "application/json"}
}

// Form builds a multipart body that streams a file. Writes to a buffer cannot fail.
func Form(fields Object, field, name string, data *io.SectionReader) Body {
	var frame bytes.Buffer
	writer := multipart.NewWriter(&frame)
	for key, value := range fields {
		_ = writer.WriteField(key, fmt.Sprint(value))
	}
	_, _ = writer.CreateFormFile(field, name)
	head := frame.Len()
	_ = writer.Close()
	return Body{
		Data:   io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), data, bytes.NewReader(frame.Bytes()[head:])),
		Length: int64(frame.Len()) + data.Size(),
		Type:   writer.FormDataContentType(),
	}
}

// Request is one call.
type Request struct {
	Method, URL string
	Header      map[string]string
	Body        Body
}

// Response is a whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Open makes a call that lasts as long as ctx. The caller closes the answer's body.
func (c Client) Open(ctx context.Context, r Request) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, r.Body.Data)
	if err != nil {
		return nil, withoutURL(err)
	}
	if request.ContentLength = r.Body.Length; r.Body.Type != "" {
		request.Header.Set("Content-Type", r.Body.Type)
	}
	for name, value := range r.Header {
		request.Header.Set(name, value)
	}
	response, err := c.Do(request)
	return response, withoutURL(err)
}

func withoutURL(err error) error {
	if named, ok := errors.AsType[*url.Error](err); ok {
		return named.Err
	}
	return err
}

// Call makes a call and reads the answer, whatever its status.
func (c Client) Call(ctx context.Context, r Request) (Response, error) {
	timeout := callTimeout
	if r.Body.Length > largeBody {
		timeout = transferTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := c.Open(ctx, r)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return Response{response.StatusCode, response.Header, data}, err
}

// Download opens a file that a service has named. It must lie on the API's own server, or be
// served over HTTPS by one of hosts: a person can share a link as a file.
func (c Client) Download(ctx context.Context, r Request, api string, hosts ...string) (io.ReadCloser, error) {
	u, err := url.Parse(r.URL)
	base, _ := url.Parse(api)
	if err != nil || (u.Scheme != base.Scheme || u.Host != base.Host) && (u.Scheme != "https" || !slices.Contains(hosts, u.Host)) {
		return nil, artifacts.RefusedError("it is a link to another service, not an upload")
	}
	patient := *c.Client
	patient.Timeout, r.Method = transferTimeout, http.MethodGet
	response, err := Client{&patient}.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("downloading from %s: HTTP %d", u.Host, response.StatusCode)
	}
	return response.Body, nil
}

// OK reports whether the status is one of success.
func (r Response) OK() bool { return r.Status/100 == 2 }

// Refusal is a service's own answer that it will not do something.
type Refusal struct {
	Service string
	Status  int
	Reason  string
}

func (r *Refusal) Error() string {
	if r.Status == http.StatusOK {
		return fmt.Sprintf("%s answered: %s", r.Service, r.Reason)
	}
	return fmt.Sprintf("%s answered %d: %s", r.Service, r.Status, r.Reason)
}

// RefusalIn returns the refusal that err is, or a zero one.
func RefusalIn(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return &Refusal{}
}

// Refuse turns a failed call into an error that says what to do next. A refused token is left
// to be retried, so that answers wait until it is mended.
func (r Response) Refuse(service, reason string) *channels.SendError {
	if reason == "" {
		reason = http.StatusText(r.Status)
	}
	failure := &channels.SendError{Err: &Refusal{service, r.Status, reason}}
	switch r.Status {
	case http.StatusTooManyRequests:
		seconds, _ := strconv.ParseFloat(r.Header.Get("Retry-After"), 64)
		failure.RetryAfter = max(time.Duration(seconds*float64(time.Second)), time.Second)
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		failure.Permanent = true
	}
	return failure
}

// adviceIn returns what err says to do next, which may be nothing.
func adviceIn(err error) *channels.SendError {
	if advice, ok := errors.AsType[*channels.SendError](err); ok {
		return advice
	}
	return &channels.SendError{}
}
