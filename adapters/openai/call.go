package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/adapters"
)

const (
	// Each token comes wrapped in some 250 bytes of JSON, and reasoning counts too.
	maxResponseSize = 128 << 20
	// How long to wait for the end of a finished response, which lets its connection be reused.
	drainTime = 100 * time.Millisecond
)

var (
	errCut       = errors.New("the stream ended before the reply did")
	errReplyFull = errors.New("the reply reached its size limit")

	endMarker = regexp.MustCompile(`\ndata:\s*\[DONE\]\s*$`)
)

// call is one turn's exchange with the server. It is also the library's HTTP client, because
// the library shows neither the headers of a failure nor whether a stream reached its end.
type call struct {
	client *http.Client
	api    *goopenai.Client
	events adapters.Events

	response *http.Response // nil until the server answers
	tail     tail
	text     strings.Builder
	finish   goopenai.FinishReason
	usage    goopenai.Usage
}

func newCall(client *http.Client, baseURL, token string, events adapters.Events) *call {
	c := &call{client: client, events: events}
	options := goopenai.DefaultConfig(token)
	options.BaseURL, options.HTTPClient = baseURL, c
	options.EmptyMessagesLimit = 1 << 20 // a queued request gets keep-alive comments for minutes
	c.api = goopenai.NewClientWithConfig(options)
	return c
}

// Do implements goopenai.HTTPDoer.
func (c *call) Do(request *http.Request) (response *http.Response, err error) {
	c.close()
	if c.response, err = c.client.Do(request); err != nil {
		c.response = nil
		return nil, err
	}
	body := http.MaxBytesReader(nil, c.response.Body, maxResponseSize)
	c.response.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, &c.tail), body}
	return c.response, nil
}

func (c *call) close() {
	if c.response != nil {
		c.response.Body.Close()
	}
}

// tail keeps the last bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const size = 32
	*t = append(*t, p[max(0, len(p)-size):]...)
	*t = (*t)[max(0, len(*t)-size):]
	return len(p), nil
}

func (c *call) stream(ctx context.Context, request goopenai.ChatCompletionRequest) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer c.close()
	stream, err := c.api.CreateChatCompletionStream(ctx, request)
	if err != nil {
		return err
	}
	if strings.HasPrefix(c.response.Header.Get("Content-Type"), "application/json") {
		return c.takeUnstreamed()
	}
	for {
		data, err := stream.RecvRaw()
		if _, reported := errors.AsType[*goopenai.APIError](err); reported {
			return err
		}
		if err != nil && c.finish == "" && !endMarker.Match(c.tail) {
			return errors.Join(errCut, err)
		}
		if err != nil {
			defer time.AfterFunc(drainTime, cancel).Stop()
			_, _ = io.Copy(io.Discard, c.response.Body)
			return nil
		}
		if err := c.takeChunk(data); err != nil {
			return err
		}
	}
}

func (c *call) takeChunk(data []byte) error {
	var chunk struct {
		goopenai.ChatCompletionStreamResponse
		goopenai.ErrorResponse
	}
	if err := json.Unmarshal(data, &chunk); err != nil {
		return err
	}
	if chunk.Error != nil {
		return chunk.Error
	}
	if chunk.Usage != nil {
		c.usage = *chunk.Usage
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := chunk.Choices[0]
	c.finish = cmp.Or(choice.FinishReason, c.finish)
	return c.add(choice.Delta.Content + choice.Delta.Refusal)
}

// takeUnstreamed reads the answer of a server that ignores the request to stream.
func (c *call) takeUnstreamed() error {
	var whole struct {
		goopenai.ChatCompletionResponse
		goopenai.ErrorResponse
	}
	data, err := io.ReadAll(c.response.Body)
	if err == nil {
		err = json.Unmarshal(data, &whole)
	}
	if err != nil {
		return err
	}
	if whole.Error != nil {
		return whole.Error
	}
	return c.takeWhole(whole.ChatCompletionResponse)
}

func (c *call) complete(ctx context.Context, request goopenai.ChatCompletionRequest) error {
	response, err := c.api.CreateChatCompletion(ctx, request)
	if err != nil {
		return err
	}
	return c.takeWhole(response)
}

func (c *call) takeWhole(response goopenai.ChatCompletionResponse) error {
	if len(response.Choices) == 0 {
		return errors.New("the response holds no choices")
	}
	choice := response.Choices[0]
	c.usage, c.finish = response.Usage, choice.FinishReason
	parts := []string{choice.Message.Content, choice.Message.Refusal}
	for _, part := range choice.Message.MultiContent {
		parts = append(parts, part.Text)
	}
	return c.add(strings.Join(parts, ""))
}

func (c *call) add(delta string) (err error) {
	if room := adapters.MaxReplySize - c.text.Len(); len(delta) > room {
		delta, c.finish, err = strings.ToValidUTF8(delta[:room], ""), goopenai.FinishReasonLength, errReplyFull
	}
	if delta != "" {
		c.text.WriteString(delta)
		c.events.Text(delta)
	}
	return err
}

func (c *call) result(notes []string) (adapters.Result, error) {
	text, cutOff := strings.TrimSpace(c.text.String()), ""
	switch c.finish {
	case goopenai.FinishReasonLength:
		cutOff = "The reply was cut off at its length limit."
	case goopenai.FinishReasonContentFilter:
		cutOff = "The reply was cut off by the server's content filter."
	case "error":
		return adapters.Result{}, c.failure(errCut)
	}
	if cutOff != "" && text == "" {
		return adapters.Result{}, refusal(cutOff, nil)
	} else if cutOff != "" {
		notes = append(notes, cutOff)
	}
	usage := adapters.Usage{InputTokens: int64(c.usage.PromptTokens), OutputTokens: int64(c.usage.CompletionTokens)}
	return adapters.Result{Text: text, Notes: notes, Usage: usage}, nil
}
