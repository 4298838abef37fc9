package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/calciforge/calciforge/install/host"
	"github.com/calciforge/calciforge/install/service"
	"github.com/calciforge/calciforge/openclaw/bridge"
)

const (
	pollInterval = 250 * time.Millisecond
	proofSession = "install-check"
)

// request has curl on the host make a request, and returns the response's body and status. The
// token goes through a pipe from the shell's own printf, so it is in no process's arguments.
func request(ctx context.Context, h *host.Host, url, token, body string) (response, status string, err error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	settings := `url = "` + escape(url) + "\"\n"
	if token != "" {
		settings += `header = "Authorization: Bearer ` + escape(token) + "\"\n"
	}
	if body != "" {
		settings += "header = \"Content-Type: application/json\"\ndata = \"" + escape(body) + "\"\n"
	}
	output, err := h.Run(ctx, `printf %s "$1" | curl -q -gsS --noproxy '*' -m 10 -w '\n%{http_code}' -K -`, settings)
	if err != nil {
		return "", "", errors.New(strings.TrimSpace(strings.TrimSuffix(err.Error(), "000")))
	}
	cut := strings.LastIndexByte(output, '\n') + 1
	return output[:cut], output[cut:], nil
}

// await tries check until it passes, the time is up, or the service that it waits for has ended.
func await(ctx context.Context, timeout time.Duration, s *service.Service, check func() error) error {
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if state, _ := s.Now(ctx); state.Failed { // if it cannot be asked, the time runs out
			return fmt.Errorf("%s has ended: see `%s` on its host", s.Name, s.Logs)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", timeout, err)
		}
	}
}

// get asks the gateway for path until the response holds want. It tries loopback, and then the
// endpoint, since the gateway's port may be set outside its config.
func (c *claw) get(ctx context.Context, path, token, want string) (err error) {
	for _, base := range slices.Compact([]string{"http://127.0.0.1:" + gatewayPort(c.doc), c.values["endpoint"]}) {
		if base == "" {
			continue
		}
		url := strings.TrimRight(base, "/") + path
		response, status, failure := request(ctx, c.host, url, token, "")
		if err = failure; strings.Contains(response, want) {
			return nil
		} else if err == nil {
			return fmt.Errorf("%s answers with status %s, but not with %s", url, status, want)
		}
	}
	return err
}

func (c *claw) awaitGateway(timeout time.Duration) host.Step {
	return host.Step{Name: "wait for OpenClaw", Do: func(ctx context.Context, _ *host.Change) error {
		return await(ctx, timeout, c.service, func() error { return c.get(ctx, "/readyz", "", `"ready":true`) })
	}}
}

func (c *claw) awaitBridge(timeout time.Duration) host.Step {
	return host.Step{Name: "wait for OpenClaw to load the bridge", Do: func(ctx context.Context, change *host.Change) error {
		if err := c.awaitGateway(timeout).Do(ctx, change); err != nil {
			return err
		}
		return await(ctx, timeout, c.service, func() error { return c.get(ctx, "/calciforge/inbound", c.Token, `"`+bridge.ID+`"`) })
	}}
}

// proof sends a message the way that a chat's goes. OpenClaw answers /status itself, so it costs
// no tokens of a model's.
func (h *hub) proof(c *claw, timeout time.Duration) []host.Step {
	webhook := c.values["reply_webhook"]
	reach := func(ctx context.Context, _ *host.Change) error {
		return await(ctx, timeout, h.service, func() error {
			_, status, err := request(ctx, c.host, webhook, c.ReplyToken, `{"sessionKey":"`+proofSession+`","requestId":"none","message":"check"}`)
			if err == nil && status != "202" { // which is: no turn waits for this
				err = fmt.Errorf("it answers with status %s, where Calciforge would give 202", status)
			}
			return err
		})
	}
	ask := func(ctx context.Context, _ *host.Change) error {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer came in %s", timeout))
		defer cancel()
		output, err := h.host.Exec(ctx, h.program, "ask", "--config", h.configPath, "--json", "--agent", c.Name, "--session", proofSession, "/status")
		var answer struct{ Agent, Error string }
		_ = json.Unmarshal([]byte(output), &answer) // without it, err or the next check speaks
		switch {
		case answer.Error != "":
			cause, _, _ := strings.Cut(answer.Error, "\n") // the rest is advice for a chat
			return errors.New(cause)
		case err == nil && !strings.EqualFold(answer.Agent, c.Name):
			return fmt.Errorf("the answer came from %q", answer.Agent)
		}
		return err
	}
	return []host.Step{
		{Name: "reach " + webhook + " from " + c.Host, Do: reach},
		{Name: "send /status through Calciforge, and get the answer", Do: ask},
	}
}
