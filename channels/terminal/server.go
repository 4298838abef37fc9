package terminal

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
)

// handoverGrace is how long the clients of the state's last owner have to find the new one.
const handoverGrace = 10 * time.Second

// Options describes the process that owns the state.
type Options struct {
	StateDir string
	Config   string // its config file; a client with another is refused
	Yield    func() // called when a daemon wants the state; nil in a daemon
	Owner
}

// Owner is what a terminal needs beyond an ordinary channel's Inbox.
type Owner interface {
	// Operator is the identity of a client that names none.
	Operator() string
	// History returns what an identity last typed here, the latest first.
	History(identity string) []string
	// Forward stores a message for the person Message.To. The note, if any, is for its sender.
	Forward(ctx context.Context, message Message) (note string, err error)
}

// Server is the channel.
type Server struct {
	Options
	cookie  string
	started time.Time

	mu    sync.Mutex
	peers map[string]*peer // by conversation
}

var (
	_ channels.Watcher = (*Server)(nil)
	_ channels.Fetcher = (*Server)(nil)
)

// NewServer makes the channel. Only the owner of the state may run it.
func NewServer(options Options) *Server {
	return &Server{Options: options, cookie: rand.Text(), started: time.Now(), peers: map[string]*peer{}}
}

// Capabilities implements channels.Channel.
func (s *Server) Capabilities() channels.Capabilities {
	return channels.Capabilities{MaxFileSize: artifacts.MaxFileSize, TrustedSenders: true}
}

// Run implements channels.Channel.
func (s *Server) Run(ctx context.Context, inbox channels.Inbox) error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	inbox.Health(nil)
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			if err == nil {
				conn.Close()
			}
			return nil
		} else if err != nil {
			return err
		}
		connections.Go(func() { s.serve(ctx, conn, inbox) })
	}
}

func (s *Server) listen() (net.Listener, error) {
	if err := os.Remove(filepath.Join(s.StateDir, socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(s.StateDir, cookieName), []byte(s.cookie), 0o600); err != nil {
		return nil, err
	}
	return withSocketPath(s.StateDir, func(path string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err == nil {
			listener.SetUnlinkOnClose(false) // by then the path may be the next owner's
		}
		return listener, err
	})
}

// Send returns once a client has shown the message. What a client left behind goes to the
// same person's next `chat`.
func (s *Server) Send(ctx context.Context, message channels.Outgoing) (string, error) {
	s.mu.Lock()
	to, connected := s.peers[message.Address.Chat]
	for _, other := range s.peers {
		if to == nil && other.adopts && other.identity == message.About.Identity {
			to = other
		}
	}
	s.mu.Unlock()
	switch {
	case !connected && time.Since(s.started) < handoverGrace && processLives(message.Address.Chat):
		return "", &channels.SendError{RetryAfter: 50 * time.Millisecond, Err: channels.ErrAway}
	case to == nil:
		return "", channels.ErrAway
	}
	number, err := to.show(ctx, Reply{Text: message.Text, File: message.File, About: message.About})
	return strconv.FormatInt(number, 10), err
}

// processLives looks at the process id with which a conversation's name begins.
func processLives(conversation string) bool {
	prefix, _, _ := strings.Cut(conversation, "-")
	pid, err := strconv.Atoi(prefix)
	return err == nil && pid > 0 && syscall.Kill(pid, 0) == nil
}

// Watch implements channels.Watcher.
func (s *Server) Watch(chat channels.Address, progress channels.Progress) {
	s.mu.Lock()
	to := s.peers[chat.Chat]
	s.mu.Unlock()
	if to != nil && to.adopts {
		to.watch(progress)
	}
}

// Fetch implements channels.Fetcher. The client is this same user, so a path is enough.
func (s *Server) Fetch(_ context.Context, file channels.RemoteFile) (io.ReadCloser, error) {
	content, err := os.OpenFile(file.Ref, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, artifacts.RefusedError("it can no longer be read")
	}
	return content, nil
}
