package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/internal/testkit/check"
	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
)

const weatherPrompt = `TOOL{weather {"city":"Oslo"}}`

// serveScripted puts a gateway with a key and a shortcut before the scripted model.
func serveScripted(t *testing.T, key, more string) (*served, *fakemodel.Model) {
	model := fakemodel.Start(t)
	return serve(t, (&provider{url: model.URL + "/v1"}).config()+fmt.Sprintf("api_key = %q\nbackend_api_key = \"provider-key\"\n", key)+shortcut+more), model
}

func TestGoOpenAICompletesAStreamedToolCallingTurn(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, "caller-key", "")
	settings := openai.DefaultConfig("caller-key")
	settings.BaseURL = s.url + "/v1"
	request := openai.ChatCompletionRequest{
		Model: "fast", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: weatherPrompt}},
		Tools: []openai.Tool{{Type: "function", Function: &openai.FunctionDefinition{Name: "weather"}}},
	}
	turn := func() (message openai.ChatCompletionMessage) {
		stream, err := openai.NewClientWithConfig(settings).CreateChatCompletionStream(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		for message.Role = "assistant"; ; {
			chunk, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return message
			} else if err != nil {
				t.Fatal(err)
			}
			for _, choice := range chunk.Choices {
				message.Content += choice.Delta.Content
				message.ToolCalls = append(message.ToolCalls, choice.Delta.ToolCalls...)
			}
		}
	}
	asked := turn()
	if len(asked.ToolCalls) != 1 {
		t.Fatalf("got %+v", asked)
	}
	check.Equal(t, asked.ToolCalls[0].Function, openai.FunctionCall{Name: "weather", Arguments: `{"city":"Oslo"}`})
	request.Messages = append(request.Messages, asked, openai.ChatCompletionMessage{Role: "tool", ToolCallID: asked.ToolCalls[0].ID, Content: "sunny"})
	check.Equal(t, turn().Content, "TOOL_RESULT[sunny]")
}
