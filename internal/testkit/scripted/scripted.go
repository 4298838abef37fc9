// Package scripted is an ACP agent for tests and benchmarks. Any binary that imports it
// becomes the agent when started as Config says.
//
// It answers "ECHO[prompt] prior=N" at once, where N counts the session's earlier turns, which
// survive a restart. " images=N" follows if the prompt had any. Words in the prompt's last
// line do more first, in order:
//
//	SLOW{n,ms}   stream "1 2 ... n ", pausing before each
//	BURST{n}     stream n chunks of 1 KiB without a pause
//	HANG         report a tool, and work until cancelled
//	DEAF         the same, but ignore the cancel
//	WAIT{path}   report a tool, and work until the file exists
//	CRASH        exit with code 3
//	EMPTY        end the turn without a word
//	SAY{text}    end the turn with this text alone
//	CUT          stop for max_tokens after the echo
//	FAIL{class}  fail with login, limit, down, or any other text
//	ASK{command} ask permission, listing "always" first, and say "chose=OPTION "
//	EDIT{path}   the same for a change to a file
//	IMAGE        send PNG as an image block
//	LINK{path}   send a link to a file
//	EMBED{name}  send an embedded text resource
//	OUT{name}    write a file to CALCIFORGE_ARTIFACT_DIR
//	SPAWN        start a child in a session of its own, and say "child=PID "
//	ENV{NAME}    say "NAME=value "
//	INFO         say "pid=PID cwd=DIR mode=MODE model=MODEL "
package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	acp "github.com/coder/acp-go-sdk"
	"github.com/google/uuid"
)

const (
	agentArg = "scripted-acp-agent"
	sleepArg = "scripted-sleeper"

	// LoadOnly is an option: the agent has no session/resume, and session/load replays 5,000 updates.
	LoadOnly = "load-only"
	// Forgetful is an option: the agent has neither.
	Forgetful = "forgetful"
	// FixedModel is an option: sessions offer no choice of model, and a last "--model M" sets it.
	FixedModel = "fixed-model"
)

// Config returns the keys of an [[agents]] table, but for its id. Sessions are kept in dir.
func Config(dir string, options ...string) string {
	self, _ := os.Executable()
	args, _ := json.Marshal(append([]string{agentArg, dir}, options...))
	return fmt.Sprintf("kind = \"acp\"\ncommand = %q\nargs = %s\n", self, args)
}

func init() {
	switch {
	case len(os.Args) > 2 && os.Args[1] == agentArg:
		a := &agent{dir: os.Args[2], options: os.Args[3:], ready: make(chan struct{})}
		a.conn = acp.NewConnection(a.handle, os.Stdout, os.Stdin)
		a.conn.SetLogger(slog.New(slog.DiscardHandler))
		close(a.ready)
		<-a.conn.Done()
		syscall.Exit(0)
	case len(os.Args) == 2 && os.Args[1] == sleepArg:
		time.Sleep(time.Hour)
		syscall.Exit(0)
	}
}

type agent struct {
	dir      string
	options  []string
	conn     *acp.Connection
	ready    chan struct{}
	sessions sync.Map // by id
}

type session struct {
	id, cwd, mode, model string
	turns                int64
	cancelled            chan struct{}
}

type request struct {
	SessionID, Cwd, ModeID, Value string
	Prompt                        []struct{ Type, Text string }
}

type object = map[string]any

func (a *agent) handle(ctx context.Context, method string, params json.RawMessage) (any, *acp.RequestError) {
	<-a.ready
	var r request
	if err := json.Unmarshal(params, &r); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	switch method {
	case acp.AgentMethodInitialize:
		return a.capabilities(), nil
	case acp.AgentMethodSessionNew, acp.AgentMethodSessionResume, acp.AgentMethodSessionLoad:
		return a.open(ctx, method, r)
	}
	found, ok := a.sessions.Load(r.SessionID)
	if !ok {
		return nil, acp.NewInvalidParams("the session is not open")
	}
	switch s := found.(*session); method {
	case acp.AgentMethodSessionPrompt:
		return a.prompt(ctx, s, r)
	case acp.AgentMethodSessionCancel:
		select {
		case s.cancelled <- struct{}{}:
		default:
		}
	case acp.AgentMethodSessionSetMode:
		s.mode = r.ModeID
	case acp.AgentMethodSessionSetConfigOption:
		s.model = r.Value
		return object{"configOptions": []object{}}, nil
	case acp.AgentMethodSessionClose:
		a.sessions.Delete(s.id)
	default:
		return nil, acp.NewMethodNotFound(method)
	}
	return object{}, nil
}

func (a *agent) capabilities() object {
	sessions := object{}
	if !slices.Contains(a.options, LoadOnly) && !slices.Contains(a.options, Forgetful) {
		sessions = object{"resume": object{}, "close": object{}}
	}
	return object{"protocolVersion": 1, "agentCapabilities": object{
		"loadSession": !slices.Contains(a.options, Forgetful), "sessionCapabilities": sessions, "promptCapabilities": object{"image": true},
	}}
}

// open starts or restores a session. Its file has one byte for each turn.
func (a *agent) open(ctx context.Context, method string, r request) (any, *acp.RequestError) {
	s := &session{id: cmp.Or(r.SessionID, uuid.NewString()), cwd: r.Cwd, mode: "auto", model: "small", cancelled: make(chan struct{}, 1)}
	reply := object{"configOptions": []object{{
		"id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": s.model,
		"options": []object{{"value": "small", "name": "Small"}, {"value": "large", "name": "Large"}},
	}}}
	if slices.Contains(a.options, FixedModel) {
		reply, s.model = object{}, a.options[len(a.options)-1]
	}
	if method == acp.AgentMethodSessionNew {
		reply["sessionId"] = s.id
		_ = os.MkdirAll(a.dir, 0o700)
		_ = os.WriteFile(filepath.Join(a.dir, s.id), nil, 0o600)
	}
	info, err := os.Stat(filepath.Join(a.dir, s.id))
	if err != nil {
		return nil, acp.NewRequestError(-32002, "Resource not found", nil)
	}
	s.turns = info.Size()
	if method == acp.AgentMethodSessionLoad {
		for i := range 5000 {
			a.say(ctx, s, "replayed "+strconv.Itoa(i))
		}
	}
	a.sessions.Store(s.id, s)
	return reply, nil
}

func (a *agent) prompt(ctx context.Context, s *session, r request) (any, *acp.RequestError) {
	select {
	case <-s.cancelled: // meant for an earlier turn
	default:
	}
	var joined strings.Builder
	images := 0
	for _, block := range r.Prompt {
		if joined.WriteString(block.Text); block.Type == "image" {
			images++
		}
	}
	text := joined.String()
	echo := fmt.Sprintf("ECHO[%s] prior=%d", text, s.turns)
	if images > 0 {
		echo += fmt.Sprint(" images=", images)
	}
	s.turns++
	_ = os.Truncate(filepath.Join(a.dir, s.id), s.turns)

	t := &turn{agent: a, ctx: ctx, session: s, echo: echo, stop: acp.StopReasonEndTurn}
	for _, word := range words().FindAllStringSubmatch(text[strings.LastIndexByte(text, '\n')+1:], -1) {
		if t.do(word[1], word[2]); t.err != nil {
			return nil, t.err
		}
	}
	if t.echo != "" {
		a.say(ctx, s, t.echo)
	}
	return object{"stopReason": t.stop, "usage": object{"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}}, nil
}

func (a *agent) update(ctx context.Context, s *session, update object) {
	_ = a.conn.SendNotification(ctx, acp.ClientMethodSessionUpdate, object{"sessionId": s.id, "update": update})
}

func (a *agent) send(ctx context.Context, s *session, content object) {
	a.update(ctx, s, object{"sessionUpdate": "agent_message_chunk", "content": content})
}

func (a *agent) say(ctx context.Context, s *session, text string) {
	a.send(ctx, s, object{"type": "text", "text": text})
}
