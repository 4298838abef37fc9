package remote

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/internal/checkup"
)

// A worker prints a greeting, and its stdio then carries one yamux stream for each request.
// A stream holds messages, one JSON line each. Files follow the message that lists them, as
// plain bytes. Raise protocol with any change that the other side could misread.
const (
	greeting       = "calciforge worker, protocol "
	protocol       = "1"
	maxMessageSize = 16 << 20
)

// request opens a stream, and has one of its parts. The first has Setup.
type request struct {
	Setup   *setup  `json:",omitempty"`
	Run     *turn   `json:",omitempty"`
	List    *turn   `json:",omitempty"`
	FindDir *string `json:",omitempty"`
	Check   bool    `json:",omitempty"`
}

// setup tells a worker which agent it runs.
type setup struct {
	Config       string   // TOML, with secrets filled in
	Secrets      []string // to be masked
	Private      []string // the daemon's own paths, in case the two machines share them
	Unrestricted bool     // what the daemon's routing takes the agent to be
}

// turn is an adapters.Turn. Workspace starts from the worker's workspaces, and OutDir from
// Workspace. Dir is "" for Workspace.
type turn struct {
	ID, Identity, Channel  string
	Session                adapters.Session
	Prompt, Context, Model string
	Tools                  string
	Workspace, Dir, OutDir string
	Files                  []artifacts.File
}

// order is what the daemon says during a turn.
type order struct {
	Stop     string `json:",omitempty"` // the cause
	Approval int    `json:",omitempty"` // the request that Decision answers
	Decision adapters.Decision
}

// event is what a worker says. The last on a stream has Outcome.
type event struct {
	Session  *string            `json:",omitempty"`
	Text     string             `json:",omitempty"`
	Tool     *string            `json:",omitempty"`
	Notice   string             `json:",omitempty"`
	Approval int                `json:",omitempty"` // numbers Ask, or withdraws it if that is nil
	Ask      *adapters.Approval `json:",omitempty"`
	Outcome  *outcome           `json:",omitempty"`
}

type outcome struct {
	Result   adapters.Result
	Names    []string          `json:",omitempty"`
	Dir      string            `json:",omitempty"`
	Findings []checkup.Finding `json:",omitempty"`

	SessionLost     bool           `json:",omitempty"`
	Class           adapters.Class `json:",omitempty"` // set for a failure
	Sentence, Cause string         `json:",omitempty"`
}

func (o *outcome) fail(err error) {
	failure, ok := errors.AsType[*adapters.Failure](err)
	switch {
	case err == nil:
	case errors.Is(err, adapters.ErrSessionLost):
		o.SessionLost = true
	case !ok:
		o.Class, o.Sentence, o.Cause = adapters.Crashed, "Something went wrong on its machine. The log has the details.", err.Error()
	case failure.Cause == nil:
		o.Class, o.Sentence, o.Cause = failure.Class, failure.Sentence, failure.Sentence
	default:
		o.Class, o.Sentence, o.Cause = failure.Class, failure.Sentence, failure.Cause.Error()
	}
}

func (o *outcome) err() error {
	switch {
	case o.SessionLost:
		return adapters.ErrSessionLost
	case o.Class != "":
		return &adapters.Failure{Class: o.Class, Sentence: o.Sentence, Cause: errors.New(o.Cause)}
	}
	return nil
}

// silence is how long either side waits for the other's answer to a ping.
const silence = 20 * time.Second

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = silence/2, silence
	config.LogOutput = io.Discard
	return config
}

// stream is one side of a request. One goroutine reads it, and any may write.
type stream struct {
	net.Conn
	reader *bufio.Reader

	writing sync.Mutex
	mu      sync.Mutex
	queued  bytes.Buffer
}

func newStream(conn net.Conn) *stream { return &stream{Conn: conn, reader: bufio.NewReader(conn)} }

// post sends a message without waiting. Messages keep their order, and go out together while
// the connection is busy. The stream's reader is the one to notice a failure.
func (s *stream) post(message any) {
	if s.queue(message) {
		go s.flush()
	}
}

// send returns once the message and the files' contents are on their way.
func (s *stream) send(message any, files []artifacts.File, open func(path string) (*os.File, error)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.queue(message)
	err := s.writeQueued()
	for _, file := range files {
		if err == nil {
			err = s.writeFile(file, open)
		}
	}
	return err
}

func (s *stream) queue(message any) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = s.queued.Len() == 0
	encoder := json.NewEncoder(&s.queued)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(message) // our messages are plain data
	return first
}

func (s *stream) flush() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.writeQueued() != nil {
		s.abort()
	}
}

func (s *stream) writeQueued() error {
	s.mu.Lock()
	batch := s.queued.Bytes()
	s.queued = bytes.Buffer{}
	s.mu.Unlock()
	_, err := s.Write(batch)
	return err
}

func (s *stream) writeFile(file artifacts.File, open func(path string) (*os.File, error)) error {
	content, err := open(file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.CopyBuffer(s.Conn, &exactly{content, file.Size}, make([]byte, min(file.Size+1, 256<<10)))
	return err
}

// abort ends the stream, and any read or write that waits on it.
func (s *stream) abort() {
	_ = s.SetDeadline(time.Now())
	_ = s.Close()
}

func (s *stream) receive(message any) error {
	var line []byte
	for len(line) <= maxMessageSize {
		part, err := s.reader.ReadSlice('\n')
		if line = append(line, part...); err == nil {
			return json.Unmarshal(line, message)
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return errors.New("a message is larger than 16 MiB")
}

// receiveFiles stores the files that the last message listed. Their names are made safe again,
// and their paths ignored, since the other machine chose them.
func (s *stream) receiveFiles(listed []artifacts.File, run *artifacts.Run) (files []artifacts.File, err error) {
	for _, file := range listed {
		stored, err := run.Add(file.Name, file.MIME, file.Caption, &exactly{s.reader, file.Size})
		if err != nil {
			return nil, errors.Join(err, run.Discard())
		}
		files = append(files, stored)
	}
	return files, nil
}

// exactly is an io.LimitedReader for which an early end is an error.
type exactly struct {
	source io.Reader
	left   int64
}

func (e *exactly) Read(p []byte) (int, error) {
	if e.left <= 0 {
		return 0, io.EOF
	}
	n, err := e.source.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); errors.Is(err, io.EOF) && e.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
