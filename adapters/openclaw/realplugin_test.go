//go:build real

package openclaw_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/calciforge/calciforge/adapters/adaptertest"
	"github.com/calciforge/calciforge/artifacts"
)

func (c claw) askPlugin(method, token, body string) string {
	request, err := http.NewRequest(method, c.gateway.URL+"/calciforge/inbound", strings.NewReader(body))
	adaptertest.Must(c, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	adaptertest.Must(c, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	adaptertest.Must(c, err)
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

func (c claw) keepsToTheContract() {
	digest := sha256.Sum256([]byte(replyToken))
	adaptertest.Contains(c, c.askPlugin(http.MethodGet, token, ""),
		`200 {"ok":true,"plugin":"calciforge-channel"`, fmt.Sprintf(`"replyAuthTokenSha256":"%x"`, digest[:8]))
	adaptertest.Contains(c, c.askPlugin(http.MethodPost, replyToken, `{}`), `401 {"error"`)
	adaptertest.Contains(c, c.askPlugin(http.MethodGet, "", ""), `401 {"error"`)
	adaptertest.Contains(c, c.askPlugin(http.MethodPut, token, `{}`), `405 {"error"`)
	for _, body := range []string{`{`, `null`, `{"message": "hi"}`, `{"sessionKey": "k"}`, `{"message": "hi", "sessionKey": "k", "attachments": [1]}`} {
		adaptertest.Contains(c, c.askPlugin(http.MethodPost, token, body), `400 {"error"`)
	}
}

func (c claw) carriesTheLargestFiles() {
	largest := make([]byte, artifacts.MaxFileSize)
	turn := c.turn("SAY{received}")
	c.Attach(&turn, "large.bin", "application/octet-stream", largest)
	adaptertest.Contains(c, c.Answer(turn, nil).Text, "received")

	copy(largest, "%PDF-1.4\n") // OpenClaw sends only the types that it knows
	c.gateway.Put(c, "main", "large.pdf", largest)
	c.isFile(c.Answer(c.turn("SAY{MEDIA:./large.pdf}"), nil), 0, "large.pdf", largest)

	lines := []string{"Nine.", "MEDIA:https://example.com/far.png"}
	for i := range 9 {
		c.gateway.Put(c, "main", fmt.Sprint(i, ".txt"), fmt.Append(nil, "file ", i))
		lines = append(lines, fmt.Sprint("MEDIA:./", i, ".txt"))
	}
	result := c.Answer(c.turn("SAY{"+strings.Join(lines, "\n")+"}"), nil)
	c.isFile(result, 7, "7.txt", []byte("file 7"))
	adaptertest.Contains(c, result.Text, "Nine.", "https://example.com/far.png", "8.txt was not sent")
}

func (c claw) outlivesAReload() {
	_, _, wait := c.begin("SLOW{4} SAY{undisturbed}")
	path := filepath.Join(c.gateway.StateDir, "openclaw.json")
	config, err := os.ReadFile(path)
	adaptertest.Must(c, err)
	adaptertest.Must(c, os.WriteFile(path, bytes.Replace(config, []byte(`/hooks/reply"`), []byte(`/hooks/reply?reloaded"`), 1), 0o600))
	result, err := wait()
	adaptertest.Must(c, err)
	adaptertest.Contains(c, result.Text, "undisturbed")
	adaptertest.Eventually(c, "the plugin has its new settings", func() bool {
		return strings.Contains(c.askPlugin(http.MethodGet, token, ""), "?reloaded")
	})
	adaptertest.Contains(c, c.say("SAY{reloaded}"), "reloaded")
}
