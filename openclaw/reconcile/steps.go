package reconcile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/openclaw/bridge"
	"github.com/calciforge/calciforge/openclaw/clawjson"
)

type object = clawjson.Object

var tokenPath = []string{"gateway", "auth", "token"}

// gateway keeps OpenClaw on loopback, behind the supervisor.
func (r Runtime) gateway(_ context.Context, p *Plan) error {
	p.Set(object{"mode": "local", "bind": "loopback", "port": r.GatewayPort, "auth": object{"mode": "token"}}, "gateway")
	if token := p.Env[EnvToken]; p.Env.Expand(p.Config.String(tokenPath...)) != token {
		p.Config.Set(token, tokenPath...)
	}
	for _, host := range []string{"127.0.0.1", "localhost"} {
		p.Add(fmt.Sprintf("http://%s:%d", host, r.GatewayPort), "gateway", "controlUi", "allowedOrigins")
	}
	p.Set(false, "update", "checkOnStart")
	p.Set("merge", "models", "mode")

	// Older OpenClaws had these keys, for which this one refuses the file.
	p.Config.Delete("gateway", "controlUi", "allowInsecureAuth")
	p.Config.Delete("gateway", "controlUi", "dangerouslyDisableDeviceAuth")
	p.Config.Delete("agents", "defaults", "memorySearch")
	return nil
}

// bridgePlugin lets Calciforge hand over turns.
func bridgePlugin(_ context.Context, p *Plan) error {
	if p.Env[EnvBridgeToken] == "" || p.Env[EnvReplyToken] == "" || p.Env[EnvReplyURL] == "" {
		return nil
	}
	dir := filepath.Join(p.Dir, "calciforge-plugins", bridge.ID)
	if err := p.Install(bridge.Files(), dir); err != nil {
		return err
	}
	p.Own(object{"config": object{
		"authToken": reference(EnvBridgeToken), "replyAuthToken": reference(EnvReplyToken), "replyWebhook": p.Env[EnvReplyURL],
	}}, "plugins", "entries", bridge.ID)
	p.EnablePlugin(bridge.ID, dir)
	p.Default(artifacts.MaxFileSize>>20, "agents", "defaults", "mediaMaxMb")
	if p.Env["HUB_WAKE_SECRET"] == "" { // a heartbeat would spend tokens each half hour, on answers that reach nobody
		p.Default("0m", "agents", "defaults", "heartbeat", "every")
	}
	return nil
}

// browser uses the image's Chromium. Its own sandbox needs rights that the container lacks.
func browser(_ context.Context, p *Plan) error {
	path := p.Env[EnvBrowser]
	if _, err := os.Stat(path); err != nil || p.Config.Is(false, "browser", "enabled") {
		return nil
	}
	p.Set(object{"enabled": true, "headless": true, "noSandbox": true}, "browser")
	p.Default(path, "browser", "executablePath")
	p.EnablePlugin("browser", "")
	p.AllowTool("browser")
	return nil
}
