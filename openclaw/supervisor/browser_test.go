//go:build real

package supervisor_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/internal/testkit/realtools"
)

// tab is a page of a headless Chromium, driven over the DevTools protocol.
type tab struct {
	t       *testing.T
	conn    *websocket.Conn
	session string
	calls   int
}

type object = map[string]any

func openTab(t *testing.T) *tab {
	home := realtools.NewHome(t, "").Dir
	chromium := exec.Command(realtools.Path(t, "chromium"), "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--window-size=900,800", "--remote-debugging-port=0", "--user-data-dir="+home)
	if os.Geteuid() == 0 {
		chromium.Args = append(chromium.Args, "--no-sandbox")
	}
	chromium.Env, chromium.SysProcAttr = []string{"HOME=" + home, "PATH=/usr/bin:/bin"}, &syscall.SysProcAttr{Setpgid: true}
	must(t, chromium.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL)
		_ = chromium.Wait()
	})
	var portAndPath []string
	eventually(t, "Chromium", func() bool {
		text, _ := os.ReadFile(filepath.Join(home, "DevToolsActivePort"))
		portAndPath = strings.Fields(string(text))
		return len(portAndPath) == 2
	})
	conn, response, err := websocket.DefaultDialer.Dial("ws://127.0.0.1:"+portAndPath[0]+portAndPath[1], nil)
	must(t, err)
	defer response.Body.Close()
	t.Cleanup(func() { _ = conn.Close() })
	page := &tab{t: t, conn: conn}
	target := page.call("Target.createTarget", object{"url": "about:blank"}).Get("targetId").Str
	page.session = page.call("Target.attachToTarget", object{"targetId": target, "flatten": true}).Get("sessionId").Str
	return page
}

func (p *tab) call(method string, params object) gjson.Result {
	p.calls++
	must(p.t, p.conn.WriteJSON(object{"id": p.calls, "sessionId": p.session, "method": method, "params": params}))
	for {
		_, message, err := p.conn.ReadMessage()
		if must(p.t, err); gjson.GetBytes(message, "id").Int() == int64(p.calls) {
			return gjson.GetBytes(message, "result")
		}
	}
}

func (p *tab) evaluate(format string, args ...any) gjson.Result {
	return p.call("Runtime.evaluate", object{"expression": fmt.Sprintf(format, args...)}).Get("result.value")
}

// await waits for text to show, and saves a picture of the page if CALCIFORGE_SCREENSHOTS names a folder.
func (p *tab) await(text string) {
	p.t.Helper()
	shown := ""
	defer func() { p.t.Logf("the page shows %.300q", shown) }()
	eventually(p.t, text, func() bool {
		shown = p.evaluate("document.readyState == 'complete' && document.body.innerText").Str
		return strings.Contains(shown, text)
	})
	if dir := os.Getenv("CALCIFORGE_SCREENSHOTS"); dir != "" {
		picture, err := base64.StdEncoding.DecodeString(p.call("Page.captureScreenshot", object{}).Get("data").Str)
		must(p.t, err)
		put(p.t, dir, text+".png", string(picture))
	}
}

// enter types text into a field, which must be one that a person can reach.
func (p *tab) enter(name, text string) {
	p.t.Helper()
	if !p.evaluate("{ const field = document.forms[0].elements[%q]; field.focus(); document.activeElement == field }", name).Bool() {
		p.t.Fatalf("the field %s cannot be reached", name)
	}
	p.call("Input.insertText", object{"text": text})
}

func (p *tab) submit() { p.evaluate("document.querySelector('button').click()") }
