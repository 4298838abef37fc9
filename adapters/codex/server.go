package codex

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

// server is a connection to "codex app-server", which speaks JSON-RPC in lines.
type server struct {
	child *process.Child
	gone  chan struct{} // closed after its last line

	writing sync.Mutex

	mu      sync.Mutex
	lastID  int64
	calls   map[int64]chan gjson.Result
	turns   map[string]*warmTurn // the running ones, by thread
	threads map[string]string    // the loaded ones, and the parameters that they were loaded with
}

var errServerGone = errors.New("the app server has ended")

// refusal is the app server's error in answer to a call.
type refusal string

func (r refusal) Error() string { return string(r) }

func (a *agent) connect(ctx context.Context, child *process.Child) (*server, error) {
	s := &server{
		child: child, gone: make(chan struct{}),
		calls: map[int64]chan gjson.Result{}, turns: map[string]*warmTurn{}, threads: map[string]string{},
	}
	go func() {
		defer close(s.gone)
		_ = local.Lines(s.receive)(child.Stdout)
	}()
	_, err := s.call(ctx, "initialize", object{
		"clientInfo":   object{"name": "calciforge", "version": "1"},
		"capabilities": object{"experimentalApi": true, "optOutNotificationMethods": []string{"item/commandExecution/outputDelta", "turn/diff/updated"}},
	})
	if errors.Is(err, errServerGone) {
		return nil, a.ExitFailure(local.ExitOf(child), "")
	}
	s.send(object{"method": "initialized"})
	return s, err
}

func (s *server) send(message object) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = json.NewEncoder(s.child.Stdin).Encode(message) // if the program is gone, its exit tells why
}

func (s *server) call(ctx context.Context, method string, params any) (gjson.Result, error) {
	answer := make(chan gjson.Result, 1)
	s.mu.Lock()
	s.lastID++
	id := s.lastID
	s.calls[id] = answer
	s.mu.Unlock()
	go s.send(object{"id": id, "method": method, "params": params}) // a server that has hung takes no input

	select {
	case response := <-answer:
		if failure := response.Get("error"); failure.Exists() {
			return response, refusal(failure.Get("message").Str)
		}
		return response.Get("result"), nil
	case <-s.gone:
		return gjson.Result{}, errServerGone
	case <-ctx.Done():
		return gjson.Result{}, context.Cause(ctx)
	}
}

// receive passes a line to the call or the turn that it is for. It never waits for either.
func (s *server) receive(line []byte) error {
	message := gjson.ParseBytes(line)
	method, params, id := message.Get("method").Str, message.Get("params"), message.Get("id")
	s.mu.Lock()
	defer s.mu.Unlock()
	thread := params.Get("threadId").Str
	switch turn := s.turns[thread]; {
	case method == "":
		if answer, waiting := s.calls[id.Int()]; waiting {
			delete(s.calls, id.Int())
			answer <- message
		}
	case id.Exists():
		if turn == nil || !turn.takeRequest(method, id, params) {
			go s.send(object{"id": json.RawMessage(id.Raw), "error": object{"code": -32601, "message": "nobody can answer this from chat"}})
		}
	case method == "thread/closed":
		delete(s.threads, thread)
	case turn != nil:
		turn.takeNotification(method, params)
	}
	return nil
}

// follow directs a thread's messages to turn, or to nobody if that is nil.
func (s *server) follow(thread string, turn *warmTurn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[thread] = turn; turn == nil {
		delete(s.turns, thread)
	}
}

// open starts a thread, or makes sure that it is loaded with these parameters. It returns
// the thread's id and how many are loaded.
func (s *server) open(ctx context.Context, thread string, params object) (id string, loaded int, err error) {
	wanted, _ := json.Marshal(params)
	s.mu.Lock()
	current, isLoaded := s.threads[thread]
	if current == string(wanted) {
		defer s.mu.Unlock()
		return thread, len(s.threads), nil
	}
	if thread != "" {
		s.threads[thread] = "" // unknown, should ctx end during the calls
	}
	s.mu.Unlock()

	method := "thread/start"
	if thread != "" {
		method, params["threadId"], params["excludeTurns"] = "thread/resume", thread, true
		if isLoaded { // a thread with a subscriber keeps its settings
			if _, err := s.call(ctx, "thread/unsubscribe", object{"threadId": thread}); err != nil {
				return "", 0, err
			}
		}
	}
	result, err := s.call(ctx, method, params)
	if err != nil {
		return "", 0, err
	}
	id = result.Get("thread.id").Str
	s.mu.Lock()
	defer s.mu.Unlock()
	s.threads[id] = string(wanted)
	return id, len(s.threads), nil
}
