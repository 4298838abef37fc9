//go:build real

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/realopenclaw"
)

func TestRealOpenClawFromTelegram(t *testing.T) {
	gateway := realopenclaw.Start(t)
	picture := realopenclaw.PNG(t)
	gateway.Put(t, "codex", "chart.png", picture)
	awaitModel := func(t *testing.T, text string) {
		daemon.Eventually(t, "the model to be asked", func() bool { return gateway.Model.Saw(text) })
	}
	for _, transport := range []string{"bridge", "websocket"} {
		t.Run(transport, func(t *testing.T) {
			agent := clawAgentAt(gateway.URL, gateway.ReplyPort)
			if transport == "websocket" {
				agent += "transport = \"websocket\"\ntools = \"ask\"\n"
			}
			h, owner := clawChat(t, agent)
			serving := h.Serve()
			await := func(text string) faketelegram.Message { // on a busy machine, OpenClaw outlasts Await alone
				daemon.Eventually(t, text, func() bool { return clawCount(owner, text) > 0 })
				return owner.Await(t, text)
			}

			owner.Say("!new " + transport + "-a")
			owner.Say("medlars")
			await("prior=0 images=0")
			owner.Say("!new " + transport + "-b")
			owner.Say("quinces", faketelegram.Photo(picture))
			await("images=1")
			owner.Say("!switch oc-codex " + transport + "-a")
			owner.Say("plums")
			await("plums] prior=1 images=0")
			for _, request := range gateway.Model.Requests() {
				if strings.Contains(request.Body, "medlars") && strings.Contains(request.Body, "quinces") {
					t.Error("one session saw another's message")
				}
			}

			owner.Say("SAY{A chart.\nMEDIA:./chart.png}")
			if file := clawAwaitFile(t, owner); file.Kind != "photo" || !bytes.Equal(file.Data, picture) {
				t.Errorf("got the %s %q", file.Kind, file.Name)
			}
			owner.Say("FAIL{400}")
			await("OpenClaw reported an error")

			owner.Say("stop-" + transport + " SLOW{600}")
			awaitModel(t, "stop-"+transport)
			owner.Say("!stop")
			await("Stopped")

			owner.Say("kill-" + transport + " SLOW{3} SAY{through the kill}")
			awaitModel(t, "kill-"+transport)
			serving.Kill()
			h.Serve()
			await("through the kill")
			runs := 0
			for _, request := range gateway.Model.Requests() {
				runs += strings.Count(request.Prompt, "kill-"+transport)
			}
			if runs != 1 {
				t.Errorf("the turn ran %d times", runs)
			}

			if transport == "websocket" {
				owner.Say("RUN{touch approved}")
				owner.Tap(t, await("run a command"), "Allow once")
				await("TOOL_RESULT")
				if _, err := os.Stat(filepath.Join(gateway.Workspace("codex"), "approved")); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
