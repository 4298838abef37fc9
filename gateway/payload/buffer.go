package payload

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Bodies between these sizes, which is where agents' requests fall, reuse their memory.
const (
	smallestPooled = 16 << 10
	largestPooled  = 4 << 20
)

// ErrTooLarge reports a body over its limit.
var ErrTooLarge = errors.New("the body is too large")

var pool sync.Pool

// Buffer is a body in memory. A transport may go on reading a request after it has returned
// the response, so the memory is reused only when the owner and every reader are done.
type Buffer struct {
	Bytes []byte
	users atomic.Int32
}

// Read takes in a body of at most limit bytes. size is its length, or negative if unknown.
func Read(source io.Reader, size, limit int64) (*Buffer, error) {
	if size > limit {
		return nil, ErrTooLarge
	}
	if size < 0 {
		size = 4 << 10
	}
	buffer := Hold(allocate(size + 1)) // the spare byte is room to find the end
	for {
		data := buffer.Bytes
		if len(data) == cap(data) {
			// Long strides copy little, and pages that are never written cost nothing.
			data = append(make([]byte, 0, min(8*int64(len(data)), limit+1)), data...)
		}
		n, err := source.Read(data[len(data):cap(data)])
		buffer.Bytes = data[:len(data)+n]
		switch {
		case int64(len(buffer.Bytes)) > limit:
			return nil, ErrTooLarge
		case errors.Is(err, io.EOF):
			return buffer, nil
		case err != nil:
			return nil, err
		}
	}
}

// Hold takes data over as a buffer.
func Hold(data []byte) *Buffer {
	buffer := &Buffer{Bytes: data}
	buffer.users.Store(1)
	return buffer
}

func allocate(size int64) []byte {
	if size >= smallestPooled && size <= largestPooled {
		if pooled, ok := pool.Get().(*[]byte); ok && int64(cap(*pooled)) >= size {
			return *pooled
		}
		size += size / 4 // a conversation's next request is a little longer
	}
	return make([]byte, 0, size)
}

// Release ends one use of the buffer.
func (b *Buffer) Release() {
	if b.users.Add(-1) > 0 {
		return
	}
	if size := cap(b.Bytes); size >= smallestPooled && size <= largestPooled {
		pool.Put(new(b.Bytes[:0]))
	}
	b.Bytes = nil
}

// Body is a request on its way out: pieces of a buffer, with edits between them.
type Body struct {
	buffer *Buffer
	parts  [][]byte
}

// Whole is the buffer as it is.
func (b *Buffer) Whole() Body { return Body{b, [][]byte{b.Bytes}} }

// Len counts the body's bytes.
func (b Body) Len() (n int64) {
	for _, part := range b.parts {
		n += int64(len(part))
	}
	return n
}

// Open reads the body from its start. It may be called until the owner releases the buffer.
func (b Body) Open() (io.ReadCloser, error) {
	if b.Len() < smallestPooled {
		// net/http knows this type of reader, and sends it in one write with the headers.
		return io.NopCloser(bytes.NewReader(bytes.Join(b.parts, nil))), nil
	}
	b.buffer.users.Add(1)
	return &reader{buffer: b.buffer, rest: append(net.Buffers(nil), b.parts...)}, nil
}

// reader is locked because a transport may close it during a Read.
type reader struct {
	mu     sync.Mutex
	buffer *Buffer
	rest   net.Buffers
}

func (r *reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buffer == nil {
		return 0, io.ErrClosedPipe
	}
	return r.rest.Read(p)
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buffer != nil {
		r.buffer.Release()
		r.buffer, r.rest = nil, nil
	}
	return nil
}
