package openai

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It lists the server's models, which costs nothing.
func (a *agent) Check(ctx context.Context, report *checkup.Report) {
	token, err := a.token()
	if err != nil || !report.Network {
		return
	}
	own := a.Text("model")
	// Ollama adds a tag to a name that has none.
	isOwn := func(model goopenai.Model) bool { return model.ID == own || model.ID == own+":latest" }
	c := newCall(a.client, a.baseURL, token, nil)
	defer c.close()
	list, err := c.api.ListModels(ctx)
	switch {
	case c.response == nil:
		report.Error(fmt.Sprintf("its server cannot be reached: %v", err), "start the server, or correct endpoint")
	case c.response.StatusCode == http.StatusUnauthorized:
		report.Error(a.baseURL+" refuses its key", "put a current key in the file that api_key_file names")
	case err != nil:
		report.Warn(fmt.Sprintf("%s/models gave no list (%s), so its key is untested", a.baseURL, c.response.Status),
			"check endpoint, and try the agent with calciforge ask")
	case own != "" && !slices.ContainsFunc(list.Models, isOwn):
		report.Warn(fmt.Sprintf("%s does not list the model %q", a.baseURL, own), "correct model, or add it to the server")
	default:
		report.OK(a.baseURL + " answers")
	}
}
