package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

const authRequired = -32000

var errUnsent = errors.New("the agent no longer reads its input")

// conn is the connection to one process.
type conn struct {
	rpc         *sdk.Connection
	child       *process.Child
	offers      sdk.AgentCapabilities
	modelByFlag bool

	deaf       atomic.Bool // a write has failed
	sacrificed atomic.Bool // killed for ignoring a stop

	mu       sync.Mutex
	sessions map[string]*session // by native id
}

func (a *Agent) connect(ctx context.Context, child *process.Child, modelByFlag bool) (*conn, error) {
	c := &conn{child: child, modelByFlag: modelByFlag, sessions: map[string]*session{}}
	fromAgent, toSDK := io.Pipe()
	c.rpc = sdk.NewConnection(c.serve, c, fromAgent)
	c.rpc.SetLogger(slog.New(slog.DiscardHandler)) // it would log whole messages
	go func() {
		<-c.rpc.Done()
		_ = fromAgent.Close()
		child.Stop()
		a.forgetProcess(c)
	}()
	go func() {
		_ = local.Lines(func(line []byte) error { return c.route(string(line), toSDK) })(child.Stdout)
		_ = toSDK.Close()
	}()

	reply, err := sdk.SendRequest[sdk.InitializeResponse](c.rpc, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber, ClientInfo: &sdk.Implementation{Name: "calciforge", Version: "1"},
	})
	if err != nil {
		return nil, a.failure(c, err)
	}
	if reply.ProtocolVersion != sdk.ProtocolVersionNumber {
		return nil, a.program.FailureOf(adapters.Refused, fmt.Sprintf("it needs version %d of ACP, which is not supported", reply.ProtocolVersion))
	}
	c.offers = reply.AgentCapabilities
	return c, nil
}

// route takes notifications as they are read, and leaves calls and answers to the SDK. The
// SDK would queue them, and drop the connection when a burst or a replay got 1,024 ahead.
func (c *conn) route(line string, toSDK io.Writer) error {
	var id, method, params gjson.Result
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			params = value
		}
		return true
	})
	switch {
	case id.Exists() || method.Str == "$/cancel_request":
		_, err := io.WriteString(toSDK, line+"\n")
		return err
	case method.Str == sdk.ClientMethodSessionUpdate:
		if r := c.running(params.Get("sessionId").Str); r != nil {
			r.update(params.Get("update"))
		}
	case method.Str == "_claude/sdkMessage":
		if r := c.running(params.Get("sessionId").Str); r != nil {
			r.claudeMessage(params.Get("message"))
		}
	}
	return nil
}

// serve answers the agent's calls. We offer it no files and no terminals.
func (c *conn) serve(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	outcome, request := sdk.NewRequestPermissionOutcomeCancelled(), gjson.ParseBytes(params)
	if r := c.running(request.Get("sessionId").Str); r != nil {
		if option, ok := r.permit(ctx, request); ok {
			outcome = sdk.NewRequestPermissionOutcomeSelected(sdk.PermissionOptionId(option))
		}
	}
	return sdk.RequestPermissionResponse{Outcome: outcome}, nil
}

// running returns the turn whose prompt the session is answering. A replay finds none.
func (c *conn) running(id string) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[id]; s != nil {
		return s.run.Load()
	}
	return nil
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.child.Stdin.Write(p)
	if err != nil {
		c.deaf.Store(true)
		return n, errUnsent
	}
	return n, nil
}

// unsent reports whether a call failed before the agent had it. The SDK keeps only an error's text.
func unsent(err error) bool { return strings.Contains(err.Error(), errUnsent.Error()) }

func (c *conn) alive() bool {
	select {
	case <-c.rpc.Done():
		return false
	default:
		return !c.deaf.Load()
	}
}

func (c *conn) canResume() bool {
	return c.offers.SessionCapabilities.Resume != nil || c.offers.LoadSession
}

// describeError returns an error's words, and its class if its code gives one.
func describeError(err error) (text string, class adapters.Class) {
	reported, ok := errors.AsType[*sdk.RequestError](err)
	if !ok {
		return err.Error(), ""
	}
	text, data := reported.Message, gjson.ParseBytes(reported.Data)
	for _, detail := range []string{data.Str, data.Get("details").Str, data.Get("message").Str, data.Get("error").Str} {
		if !strings.Contains(text, detail) {
			text += ": " + detail
		}
	}
	// The words come first, since an account that is out of credit gets this code too.
	if reported.Code == authRequired && local.Classify(text) == adapters.Refused {
		class = adapters.NotLoggedIn
	}
	return strings.TrimPrefix(text, "Internal error: "), class
}
