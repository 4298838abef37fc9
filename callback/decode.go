package callback

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
)

// Limits bounds the attachments of one reply.
var Limits = artifacts.Limits{Files: maxFiles, Total: maxFiles * artifacts.MaxFileSize}

const maxFiles = 8

// errNotJSON fails no turn: the upload may have been cut short, and be sent again.
var errNotJSON = errors.New("the body is not a complete JSON object")

// refusal is a reply that can never be taken, so that its turn fails.
type refusal struct {
	status int
	reason string // fit for chat
}

func (r *refusal) Error() string { return r.reason }

func malformed(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func tooLarge(reason string) *refusal { return &refusal{http.StatusRequestEntityTooLarge, reason} }

// reply is a decoded body. After a refusal, only its ids are set, as far as they are known.
type reply struct {
	sessionKey, requestID string
	problem               string
	result                adapters.Result
}

type payload struct {
	SessionKey  string       `json:"sessionKey"`
	RequestID   string       `json:"requestId"`
	Message     string       `json:"message"`
	Error       string       `json:"error"`
	Attachments []attachment `json:"attachments"`
}

type attachment struct {
	Name      string `json:"name"`
	Caption   string `json:"caption"`
	MIME      string `json:"mimeType"`
	MIMESnake string `json:"mime_type"`
	// In an outline, the data is the key of spool.stored.
	Data      string `json:"dataBase64"`
	DataSnake string `json:"data_base64"`
}

// decode reads a body, and stores its attachments in files as they stream by.
func decode(body io.Reader, files *spool) (reply, error) {
	outline, err := outlineOf(body, files.add)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = tooLarge("it is larger than 8 files of 25 MiB")
	}
	if _, refused := errors.AsType[*refusal](err); refused {
		ids := gjson.GetManyBytes(outline, "sessionKey", "requestId")
		return reply{sessionKey: ids[0].Str, requestID: ids[1].Str}, err
	} else if err != nil {
		return reply{}, fmt.Errorf("%w: %w", errNotJSON, err)
	}

	var sent payload
	err = json.Unmarshal(outline, &sent)
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	if err != nil && (!isWrongType || wrongType.Field == "" || strings.EqualFold(wrongType.Field, "requestId")) {
		return reply{}, fmt.Errorf("%w: %w", errNotJSON, err)
	}
	decoded := reply{sessionKey: sent.SessionKey, requestID: strings.TrimSpace(sent.RequestID)}
	switch {
	case decoded.sessionKey == "" && decoded.requestID == "":
		return reply{}, malformed("it has no sessionKey")
	case isWrongType:
		return decoded, malformed("%s cannot be a JSON %s", wrongType.Field, wrongType.Value)
	case strings.TrimSpace(sent.Error) != "":
		decoded.problem = sent.Error
		return decoded, nil
	}
	result := TextResult(sent.Message)
	if result.Files, err = files.keep(sent.Attachments); err == nil {
		decoded.result = result
	}
	return decoded, err
}

// spool holds the attachments of one reply until their names are known.
type spool struct {
	open   func() (*artifacts.Run, error)
	run    *artifacts.Run
	stored map[string]artifacts.Spooled
	err    error // the first; nothing is stored after it
}

// add stores one attachment's base64 text under key.
func (s *spool) add(key string, text io.Reader) {
	if s.err == nil && s.run == nil {
		s.run, s.err = s.open()
		s.stored = map[string]artifacts.Spooled{}
	}
	if s.err != nil {
		return
	}
	position := len(s.stored) + 1
	spooled, err := s.run.Spool(newDataReader(text))
	overLimit, isOverLimit := errors.AsType[artifacts.RefusedError](err)
	switch {
	case isOverLimit:
		s.err = tooLarge(string(overLimit))
	case errors.Is(err, errNotBase64):
		s.err = malformed("attachment %d is not standard base64", position)
	case err != nil:
		s.err = err
	case spooled.Size == 0:
		s.err = malformed("attachment %d is empty", position)
	default:
		s.stored[key] = spooled
	}
}

// keep names the stored attachments.
func (s *spool) keep(attachments []attachment) (files []artifacts.File, err error) {
	if s.err != nil {
		return nil, s.err
	}
	for i, sent := range attachments {
		spooled, ok := s.stored[cmp.Or(sent.Data, sent.DataSnake)]
		if !ok {
			return nil, malformed("attachment %d has no dataBase64, and a URL or path is never fetched", i+1)
		}
		file, err := s.run.Keep(spooled, sent.Name, cmp.Or(sent.MIME, sent.MIMESnake), strings.TrimSpace(sent.Caption))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (s *spool) discard() {
	if s.run != nil {
		_ = s.run.Discard() // pruning takes what is left
	}
}
