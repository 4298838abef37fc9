package terminal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/listen"
)

// maxLine holds the longest message even if JSON escapes every byte of it.
const maxLine = 8 * channels.MaxTextSize

// peer is a connected client.
type peer struct {
	identity string
	adopts   bool
	gone     chan struct{}
	pending  chan struct{} // holds a token while events wait to be written

	mu     sync.Mutex
	events []Event
	last   int64
	shown  map[int64]chan struct{}
}

func (s *Server) serve(ctx context.Context, conn net.Conn, inbox channels.Inbox) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	input := &io.LimitedReader{R: conn, N: maxLine}
	decoder, encoder := json.NewDecoder(input), json.NewEncoder(conn)
	var greeting hello
	if decoder.Decode(&greeting) != nil || !listen.NewToken(s.cookie).Equal(listen.NewToken(greeting.Cookie)) {
		return
	}
	answer := s.greet(greeting, inbox)
	if encoder.Encode(answer) != nil || answer.Identity == "" {
		return
	}
	p := &peer{
		identity: answer.Identity, adopts: greeting.Adopts,
		gone: make(chan struct{}), pending: make(chan struct{}, 1), shown: map[int64]chan struct{}{},
	}
	var writer sync.WaitGroup
	writer.Go(func() { p.write(encoder) })
	s.setPeer(greeting.Conversation, p, inbox)
	defer func() {
		s.setPeer(greeting.Conversation, nil, inbox)
		close(p.gone)
		conn.Close()
		writer.Wait()
	}()
	for {
		var next request
		if input.N = maxLine; decoder.Decode(&next) != nil {
			return
		}
		p.confirm(next.Shown)
		if next.Message != nil {
			p.post(s.store(ctx, inbox, p.incoming(greeting.Conversation, *next.Message), *next.Message))
		}
	}
}

func (s *Server) store(ctx context.Context, inbox channels.Inbox, incoming channels.Incoming, message Message) Event {
	stored := Event{Stored: message.ID}
	var err error
	if message.To != "" {
		stored.Note, err = s.Forward(ctx, message)
	} else {
		err = inbox.Receive(ctx, "", incoming)
	}
	if err != nil {
		stored.Fault = err.Error()
	}
	return stored
}

func (s *Server) greet(greeting hello, inbox channels.Inbox) welcome {
	identity, known := inbox.Identify(cmp.Or(greeting.Identity, s.Operator()))
	switch {
	case greeting.Yield:
		if s.Yield != nil {
			s.Yield()
		}
		return welcome{}
	case greeting.Version != protocolVersion:
		return welcome{Refusal: "another version of calciforge is running: restart it"}
	case greeting.NeedsDaemon && s.Yield != nil:
		return welcome{Refusal: ErrNoDaemon.Error()}
	case greeting.Config != s.Config:
		return welcome{Refusal: fmt.Sprintf("the calciforge that is running uses %s, and this one %s: restart it, or give both the same --config",
			cmp.Or(s.Config, "no config file"), cmp.Or(greeting.Config, "no config file"))}
	case !known:
		return welcome{Refusal: fmt.Sprintf("there is no identity %q in [[identities]]", greeting.Identity)}
	}
	if greeting.Adopts {
		return welcome{Identity: identity, History: s.History(identity)}
	}
	return welcome{Identity: identity}
}

func (s *Server) setPeer(conversation string, p *peer, inbox channels.Inbox) {
	s.mu.Lock()
	if s.peers[conversation] = p; p == nil {
		delete(s.peers, conversation)
	}
	s.mu.Unlock()
	inbox.Wake()
}

func (p *peer) incoming(conversation string, message Message) channels.Incoming {
	incoming := channels.Incoming{
		ID: message.ID, Sender: p.identity, Address: channels.Address{Chat: conversation}, Text: message.Text, Target: message.Target,
	}
	for _, path := range message.Files {
		file := channels.RemoteFile{Ref: path, Name: filepath.Base(path)}
		if info, err := os.Stat(path); err == nil {
			file.Size = info.Size()
		}
		incoming.Files = append(incoming.Files, file)
	}
	return incoming
}

func (p *peer) post(event Event) {
	p.mu.Lock()
	p.events = append(p.events, event)
	p.mu.Unlock()
	select {
	case p.pending <- struct{}{}:
	default:
	}
}

// watch drops progress for a client that has stopped reading. The reply will hold it all.
func (p *peer) watch(progress channels.Progress) {
	const maxUnread = 10_000
	p.mu.Lock()
	stalled := len(p.events) > maxUnread
	p.mu.Unlock()
	if !stalled {
		p.post(Event{Progress: &progress})
	}
}

func (p *peer) write(encoder *json.Encoder) {
	for {
		select {
		case <-p.pending:
		case <-p.gone:
			return
		}
		p.mu.Lock()
		events := p.events
		p.events = nil
		p.mu.Unlock()
		for _, event := range events {
			if encoder.Encode(event) != nil {
				return
			}
		}
	}
}

func (p *peer) show(ctx context.Context, reply Reply) (number int64, err error) {
	shown := make(chan struct{})
	p.mu.Lock()
	p.last++
	reply.Number, p.shown[p.last] = p.last, shown
	p.mu.Unlock()
	p.post(Event{Reply: &reply})
	select {
	case <-shown:
	case <-p.gone:
	case <-ctx.Done():
	}
	select {
	case <-shown: // a client confirms and leaves at once
		return reply.Number, nil
	default:
		return 0, channels.ErrAway
	}
}

func (p *peer) confirm(number int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shown, ok := p.shown[number]; ok {
		close(shown)
		delete(p.shown, number)
	}
}
