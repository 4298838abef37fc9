package fakemodel_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/fakemodel"
)

func TestPromptSteersTheAnswer(t *testing.T) {
	model := fakemodel.Start(t)
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"chat/completions", `{"messages":[{"role":"user","content":"a"},{"role":"user","content":"b"}]}`, 200, "ECHO[b] prior=1 images=0"},
		{"chat/completions", `{"stream":true,"messages":[{"role":"user","content":"a"}]}`, 200, "data: [DONE]"},
		{"chat/completions", `{"messages":[{"role":"user","content":"RUN{id}"},{"role":"tool","content":"me"}]}`, 200, "TOOL_RESULT[me]"},
		{"responses", `{"input":"RUN{echo ${A}}"}`, 200, `{\"cmd\":\"echo ${A}\"}`},
		{"responses", `{"stream":true,"input":"CUT{}"}`, 200, "event: response.incomplete"},
		{"messages", `{"messages":[{"role":"user","content":[{"type":"image"},{"type":"text","text":"a"}]}]}`, 200, "images=1"},
		{"messages", `{"messages":[{"role":"user","content":"FAIL{429,2}"}]}`, 429, "rate_limit_error"},
	} {
		response, err := http.Post(model.URL+"/v1/"+c.path, "application/json", strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(string(got), c.want) {
			t.Errorf("%s %s: got %d %s, want %d with %s", c.path, c.body, response.StatusCode, got, c.status, c.want)
		}
	}
}
