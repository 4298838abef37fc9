package openclaw

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
)

type inboundFields struct {
	Message    string  `json:"message"`
	SessionKey string  `json:"sessionKey"`
	RequestID  string  `json:"requestId"`
	Sender     string  `json:"sender"`
	Channel    string  `json:"channel"`
	ReplyTo    *string `json:"replyTo"`
	AgentID    string  `json:"agentId"`
	IsCommand  bool    `json:"isCommand,omitempty"`
	IsGroup    bool    `json:"isGroup,omitempty"`
	TimeoutMS  int64   `json:"timeoutMs,omitempty"`
}

// inbound is the body of a POST to the plugin. It encodes the turn's files as it is read.
type inbound struct {
	*io.PipeReader
	size int64
}

func newInbound(settings Settings, turn adapters.Turn) (*inbound, error) {
	fields := inboundFields{
		Message: turn.Text(), SessionKey: settings.sessionKey(turn), RequestID: turn.ID,
		Sender: turn.Identity, Channel: turn.Channel, AgentID: settings.AgentID, IsCommand: isCommand(turn.Text()),
		IsGroup: inGroup(turn), TimeoutMS: settings.traits().Timeout.Milliseconds(),
	}
	// The body is texts[0], the first file, texts[1], the second file, and so on.
	texts := []string{openObject(fields) + `,"attachments":[`}
	var size int64
	for i, file := range turn.Files {
		info, err := os.Stat(file.Path)
		if err != nil {
			return nil, err
		}
		size += int64(base64.StdEncoding.EncodedLen(int(info.Size())))
		if i > 0 {
			texts[i] += ","
		}
		texts[i] += openObject(map[string]string{"name": file.Name, "mimeType": file.MIME}) + `,"dataBase64":"`
		texts = append(texts, `"}`)
	}
	texts[len(turn.Files)] += "]}"
	for _, text := range texts {
		size += int64(len(text))
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(interleave(writer, texts, turn.Files)) }()
	return &inbound{reader, size}, nil
}

// openObject is a JSON object without its closing brace.
func openObject(fields any) string {
	object, _ := json.Marshal(fields) // strings and numbers cannot fail
	return string(object[:len(object)-1])
}

func interleave(to io.Writer, texts []string, files []artifacts.File) error {
	buffered := bufio.NewWriterSize(to, 32<<10)
	for i, file := range files {
		_, _ = buffered.WriteString(texts[i]) // Flush reports an error
		if err := encodeFile(buffered, file.Path); err != nil {
			return unreadableFile(err)
		}
	}
	_, _ = buffered.WriteString(texts[len(files)])
	return buffered.Flush()
}

func encodeFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	encoder := base64.NewEncoder(base64.StdEncoding, to)
	if _, err := io.Copy(encoder, file); err != nil {
		return err
	}
	return encoder.Close()
}
