package standin

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/calciforge/calciforge/internal/textfile"
)

// fixture is one exchange, in a file of its own.
type fixture struct {
	Path    string          `json:"path"`             // default "/chat/completions"
	Request json.RawMessage `json:"request"`          // top-level fields that a request must have
	Status  int             `json:"status"`           // default 200
	Body    json.RawMessage `json:"body,omitempty"`   // an answer in JSON
	Events  string          `json:"events,omitempty"` // or a stream, as it was sent
}

// Replay answers from the fixtures in a directory. Of those that match a request, the one that
// names the most fields wins. The files are read each time, so a test may change them.
type Replay string

// RoundTrip implements http.RoundTripper.
func (dir Replay) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	var request object
	if len(body) > 0 && json.Unmarshal(body, &request) != nil {
		return refusal(http.StatusBadRequest, "bad_request", "the body is not valid JSON"), nil
	}
	best, err := dir.find(r.URL.Path, request)
	switch {
	case err != nil:
		return refusal(http.StatusInternalServerError, "internal_error", err.Error()), nil
	case best == nil:
		return refusal(http.StatusNotFound, "fixture_not_found", "no fixture matches this request: record one with record = true"), nil
	case best.Events != "":
		return respond(cmp.Or(best.Status, http.StatusOK), streamType, best.Events), nil
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, best.Body) // it has parsed already
	return respond(cmp.Or(best.Status, http.StatusOK), jsonType, compact.String()), nil
}

func (dir Replay) find(path string, request object) (best *fixture, err error) {
	files, err := os.ReadDir(string(dir))
	if err != nil {
		return nil, fmt.Errorf("fixtures_dir cannot be read: %w", errors.Unwrap(err))
	}
	most := -1
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" || strings.HasPrefix(file.Name(), ".") {
			continue
		}
		f, wanted, err := readFixture(filepath.Join(string(dir), file.Name()))
		if err != nil {
			return nil, fmt.Errorf("the fixture %s cannot be used: %w", file.Name(), err)
		}
		matches := cmp.Or(strings.TrimPrefix(f.Path, "/v1"), "/chat/completions") == path && len(wanted) > most
		for key, value := range wanted {
			matches = matches && reflect.DeepEqual(request[key], value)
		}
		if matches {
			best, most = f, len(wanted)
		}
	}
	return best, nil
}

func readFixture(path string) (f *fixture, wanted object, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, nil, err
	}
	f = &fixture{Request: json.RawMessage("{}")}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(f); err != nil {
		return nil, nil, err
	}
	if f.Status != 0 && (f.Status < 200 || f.Status > 599) {
		return nil, nil, fmt.Errorf("its status must be from 200 to 599, not %d", f.Status)
	}
	return f, wanted, json.Unmarshal(f.Request, &wanted)
}

// Recorder saves each exchange with Next as a fixture. Headers, and so keys, are left out.
type Recorder struct {
	Dir  string
	Base string // the path of the provider's base URL
	Next http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (rec Recorder) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(rec.Dir, 0o700); err != nil {
		return nil, err
	}
	if r = r.Clone(r.Context()); body != nil {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := rec.Next.RoundTrip(r)
	if err == nil {
		f := fixture{Path: strings.TrimPrefix(r.URL.Path, rec.Base), Request: body, Status: response.StatusCode}
		response.Body = &recording{ReadCloser: response.Body, dir: rec.Dir, fixture: f}
	}
	return response, err
}

// recording saves what was read when it is closed, since clients leave at the last event.
type recording struct {
	io.ReadCloser
	dir     string
	fixture fixture
	seen    []byte
}

func (r *recording) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.seen = append(r.seen, p[:n]...)
	return n, err
}

func (r *recording) Close() error {
	return errors.Join(r.ReadCloser.Close(), r.save())
}

func (r *recording) save() error {
	f := r.fixture
	switch {
	case json.Valid(r.seen):
		f.Body = r.seen
	case f.Status == http.StatusOK && len(r.seen) > 0:
		f.Events = string(r.seen)
	default:
		return nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(f); err != nil {
		return err
	}
	digest := sha256.Sum256(append([]byte(f.Path), f.Request...))
	return os.WriteFile(filepath.Join(r.dir, fmt.Sprintf("%x.json", digest[:8])), text.Bytes(), 0o600)
}
