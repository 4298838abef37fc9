package fakechat

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Signal's people and places.
const (
	SignalOwner       = "0a1b2c3d-0000-4000-8000-00000000000a"
	SignalOwnerNumber = "+15555550001"
	SignalBot         = "+15555550100"
	SignalGroup       = "ZmFrZS1ncm91cA+/aWQ="
)

// Signal is `signal-cli daemon --http --receive-mode on-connection`, with several accounts.
// Messages wait while nobody listens, and are handed over once, with no acknowledgement.
type Signal struct {
	service
	waiting []Object
	arrived chan struct{}
	last    Object
}

// StartSignal starts the daemon.
func StartSignal(t testing.TB) *Signal {
	s := &Signal{arrived: make(chan struct{})}
	s.start(t)
	s.handle("POST /api/v1/rpc", s.rpc)
	s.mux.HandleFunc("GET /api/v1/events", s.events)
	return s
}

// Config is the channel's table.
func (s *Signal) Config() string {
	return fmt.Sprintf("[[channels]]\nkind = \"signal\"\nenabled = true\nsignal_cli_url = %q\nsignal_account = %q\n", s.URL(), SignalBot)
}

func (s *Signal) events(w http.ResponseWriter, r *http.Request) {
	// signal-cli decodes a query that Java has decoded already.
	if account, _ := url.QueryUnescape(r.FormValue("account")); account != "" && account != SignalBot {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	s.locked(func() { s.listeners++ })
	defer s.locked(func() { s.listeners-- })
	for {
		var arrived chan struct{}
		s.locked(func() {
			for _, event := range s.waiting {
				fmt.Fprintf(w, "event:receive\ndata:%s\n\n", encode(event))
			}
			s.waiting, arrived = nil, s.arrived
		})
		fmt.Fprint(w, ":\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-arrived:
		case <-r.Context().Done():
			return
		}
	}
}

func (s *Signal) emit(envelope Object) {
	s.waiting = append(s.waiting, Object{"envelope": envelope, "account": SignalBot})
	close(s.arrived)
	s.arrived = make(chan struct{})
}

// Deliver sends an envelope, by default from the owner, whose number shows.
func (s *Signal) Deliver(fields Object) {
	s.locked(func() {
		s.last = with(Object{"sourceUuid": SignalOwner, "sourceNumber": SignalOwnerNumber, "sourceDevice": 1, "timestamp": s.tick().UnixMilli()}, fields)
		s.emit(s.last)
	})
}

// Post sends the owner's dataMessage.
func (s *Signal) Post(message Object) { s.Deliver(Object{"dataMessage": message}) }

// Say implements channeltest.Person.
func (s *Signal) Say(text string) { s.Post(Object{"message": text}) }

// Repeat implements channeltest.Repeater.
func (s *Signal) Repeat() { s.locked(func() { s.emit(s.last) }) }

// Upload implements channeltest.Uploader.
func (s *Signal) Upload(name string, data []byte) {
	var id string
	s.locked(func() { id = s.keep(data) })
	s.Post(Object{"message": nil, "attachments": []Object{{"id": id, "filename": name, "contentType": "application/octet-stream", "size": len(data)}}})
}

type signalParams struct {
	Account, Recipient, GroupID, Message, ID string
	TextStyle, Attachment                    []string
}

func signalError(code int, message string, results ...Object) Object {
	return Object{"error": Object{"code": code, "message": message, "data": Object{"response": Object{"results": results}}}}
}

func (s *Signal) rpc(_ http.ResponseWriter, r *http.Request) (int, any) {
	if r.Header.Get("Content-Type") != "application/json" {
		return http.StatusUnsupportedMediaType, nil
	}
	var request struct {
		JSONRPC, Method string
		ID              any
		Params          signalParams
	}
	var answer Object
	err := json.NewDecoder(r.Body).Decode(&request)
	switch p := request.Params; {
	case err != nil || request.JSONRPC != "2.0" || request.ID == nil:
		answer = signalError(-32600, "Invalid request")
	case p.Account != SignalBot:
		answer = signalError(-32602, "Specified account does not exist")
	case request.Method == "listGroups":
		answer = Object{"result": []Object{{"id": SignalGroup, "isMember": true}}}
	case p.Recipient == "" && p.GroupID != SignalGroup:
		answer = signalError(-1, "No recipients given")
	case request.Method == "send":
		answer = s.send(p)
	case request.Method == "sendTyping":
		answer = Object{"result": Object{}}
	case request.Method == "getAttachment" && s.files[p.ID] != nil:
		answer = Object{"result": Object{"data": s.files[p.ID]}}
	case request.Method == "getAttachment":
		answer = signalError(-1, "Could not find attachment with ID: "+p.ID)
	default:
		answer = signalError(-32601, "Method not implemented")
	}
	return http.StatusOK, with(answer, Object{"jsonrpc": "2.0", "id": request.ID})
}

var (
	signalStyle = regexp.MustCompile(`^(\d+):(\d+):(BOLD|ITALIC|SPOILER|STRIKETHROUGH|MONOSPACE)$`)
	dataURI     = regexp.MustCompile(`^data:[^;,]+/[^;,]+;filename=([^;,=]+);base64,(.*)$`)
)

// send also reports the message as a linked device would, from the bot's own account.
func (s *Signal) send(p signalParams) Object {
	switch s.nextFault() {
	case RateLimited:
		return signalError(-5, "Failed to send message due to rate limiting", Object{"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": 1})
	case Unavailable:
		return signalError(-1, "Failed to send message", Object{"type": "NETWORK_FAILURE"})
	case BadMarkup:
		return signalError(-1, "Invalid style: MONOSPACE")
	case Blocked:
		return signalError(-1, "Failed to send message", Object{"type": "UNREGISTERED_FAILURE"})
	}
	now := s.tick().UnixMilli()
	m := &Message{ID: strconv.FormatInt(now, 10), Chat: p.Recipient + p.GroupID, Text: p.Message, Raw: strings.Join(p.TextStyle, " ")}
	for _, style := range p.TextStyle {
		var start, size int
		if _, _ = fmt.Sscanf(style, "%d:%d", &start, &size); !signalStyle.MatchString(style) || start+size > length(p.Message) {
			return signalError(-1, "Invalid textStyle syntax ("+style+")")
		}
	}
	for _, uri := range p.Attachment {
		match := dataURI.FindStringSubmatch(uri)
		if match == nil || len(uri) > 20_000_000 {
			return signalError(-32603, "Failed to send message: (AttachmentInvalidException)")
		}
		m.FileName = match[1]
		m.File, _ = base64.StdEncoding.DecodeString(match[2])
	}
	if m.Text == "" && m.FileName == "" {
		return signalError(-1, "Sending empty message is not allowed")
	}
	s.messages = append(s.messages, m)
	s.emit(Object{"sourceNumber": SignalBot, "timestamp": now, "syncMessage": Object{"sentMessage": Object{"destinationUuid": p.Recipient, "message": p.Message}}})
	return Object{"result": Object{"timestamp": now, "results": []Object{{"type": "SUCCESS"}}}}
}
