package fakemodel

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Request is one request for an answer, in any of the three formats.
type Request struct {
	Path   string
	Header http.Header
	Body   string

	Model   string
	Stream  bool
	Prompt  string   // the last user text
	Prior   int      // user texts before it
	Images  int      // in the whole conversation
	Tools   []string // the names on offer
	Results []string // tool output since Prompt
}

// boilerplate matches what agents add to the conversation in the user's name.
var boilerplate = regexp.MustCompile(`(?i)^\s*(</?[a-z_-]+[ >]|<<<BEGIN_OPENCLAW_|# AGENTS\.md|\[Request interrupted|\[Image)`)

func readRequest(r *http.Request, body string) Request {
	root := gjson.Parse(body)
	request := Request{
		Path: r.URL.Path, Header: r.Header.Clone(), Body: body,
		Model: root.Get("model").Str, Stream: root.Get("stream").Bool(),
	}
	request.addTools(root.Get("tools"))
	for _, item := range append(root.Get("input").Array(), root.Get("messages").Array()...) {
		request.addTools(item.Get("tools"))
		switch role := item.Get("role").Str; {
		case item.Type == gjson.String:
			request.addUserPart(item)
		case role == "tool":
			request.Results = append(request.Results, textOf(item.Get("content")))
		case strings.HasSuffix(item.Get("type").Str, "_call_output"):
			request.Results = append(request.Results, textOf(item.Get("output")))
		case role == "user":
			for _, part := range item.Get("content").Array() {
				request.addUserPart(part)
			}
		}
	}
	return request
}

func (r *Request) addUserPart(part gjson.Result) {
	switch kind, text := part.Get("type").Str, textOf(part); {
	case kind == "tool_result":
		r.Results = append(r.Results, textOf(part.Get("content")))
	case strings.Contains(kind, "image"):
		r.Images++
	case text != "" && !boilerplate.MatchString(text):
		if r.Prompt != "" {
			r.Prior++
		}
		r.Prompt, r.Results = text, nil
	}
}

func (r *Request) addTools(tools gjson.Result) {
	for _, tool := range tools.Array() {
		if kind := tool.Get("type").Str; kind == "namespace" {
			r.addTools(tool.Get("tools"))
		} else {
			r.Tools = append(r.Tools, cmp.Or(tool.Get("function.name").Str, tool.Get("name").Str, kind))
		}
	}
}

// textOf reads content that is a string, a part or a list of parts.
func textOf(content gjson.Result) string {
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(cmp.Or(part.Str, part.Get("text").Str))
	}
	return text.String()
}
