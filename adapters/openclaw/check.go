package openclaw

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/checkup"
	"github.com/calciforge/calciforge/internal/listen"
)

// pluginSettings is what the plugin shows of itself to a GET.
type pluginSettings struct {
	Plugin    string `json:"plugin"`
	Webhook   string `json:"replyWebhook"`
	TokenHash string `json:"replyAuthTokenSha256"` // its first digits
}

// Check implements checkup.Checker. It signs in, which asks an unpaired gateway to pair.
func (s *Socket) Check(ctx context.Context, report *checkup.Report) {
	if !s.settings.checkable(report) {
		return
	}
	conn, err := s.open(ctx)
	if err != nil {
		reportFailure(report, err)
		return
	}
	conn.close()
	report.OK("OpenClaw at " + s.settings.Endpoint.Host + " accepts this device")
}

// Check implements checkup.Checker. It compares the plugin's settings with ours.
func (b *Bridge) Check(ctx context.Context, report *checkup.Report) {
	var replyToken string
	if b.settings.ReplyAddr != "" {
		var err error
		if replyToken, err = b.settings.ReplyToken(); replyToken == "" && err == nil {
			report.Error("has no reply_auth_token, so it cannot run", "set reply_auth_token_file to a file that holds the plugin's replyAuthToken")
		}
	}
	if !b.settings.checkable(report) {
		return
	}
	var plugin pluginSettings
	if err := b.request(ctx, http.MethodGet, nil, nil, &plugin); err != nil {
		reportFailure(report, err)
		return
	}
	if plugin.Plugin == "" { // OpenClaw answers unknown paths with its web page
		reportFailure(report, refusal(http.StatusNotFound, nil))
		return
	}
	report.OK("the bridge at " + b.settings.Endpoint.Host + " accepts its token")
	if replyToken == "" {
		return
	}
	if !strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256([]byte(replyToken))), plugin.TokenHash) {
		report.Error("the plugin's replyAuthToken differs from reply_auth_token, so replies are refused", "make them equal, and restart both sides")
	}
	b.checkWebhook(report, plugin.Webhook)
}

func (s Settings) checkable(report *checkup.Report) bool {
	if s.SharesAgent {
		report.Warn("shares its endpoint and OpenClaw's agent, and so its memory and files, with another agent",
			"give it another openclaw_agent_id, or make it an alias of the other")
	}
	_, err := s.Token()
	return report.Network && err == nil
}

func (b *Bridge) checkWebhook(report *checkup.Report, address string) {
	bind, port, _ := net.SplitHostPort(b.settings.ReplyAddr)
	fix := "set the plugin's replyWebhook to http://THIS-HOST:" + port + "/hooks/reply, or change reply_port and reply_bind to match it"
	webhook, err := url.Parse(address)
	if err != nil || webhook.Host == "" {
		report.Error("the plugin has no usable replyWebhook", fix)
		return
	}
	host := webhook.Hostname()
	// A name, or https, may be a proxy in front of our listener.
	direct := webhook.Scheme == "http" && (net.ParseIP(host) != nil || listen.IsLoopback(host))
	switch {
	case !direct:
		report.OK("replies come by way of " + webhook.Host + ", which must lead to " + b.settings.ReplyAddr)
	case cmp.Or(webhook.Port(), "80") != port || webhook.Path != "/hooks/reply":
		report.Error(fmt.Sprintf("the plugin replies to %s%s, and we listen on port %s", webhook.Host, webhook.Path, port), fix)
	case listen.IsLoopback(host) && !listen.IsLoopback(b.settings.Endpoint.Host):
		report.Warn("the plugin replies to "+webhook.Host+", which is OpenClaw's own host", fix)
	case !listen.IsLoopback(host) && !isOwnAddress(host):
		report.Warn("the plugin replies to "+host+", which is not an address of this host", fix)
	case !listen.IsLoopback(host) && listen.IsLoopback(bind):
		report.Error("the plugin replies to "+host+", and we listen on loopback alone", fmt.Sprintf("set reply_bind = %q", host))
	default:
		report.OK("replies come to " + webhook.Host)
	}
}

func isOwnAddress(host string) bool {
	addresses, _ := net.InterfaceAddrs() // with none, the finding is only a warning
	return slices.ContainsFunc(addresses, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(net.ParseIP(host))
	})
}

// reportFailure relies on a failure's sentence, which says what is wrong and then what to do.
func reportFailure(report *checkup.Report, err error) {
	message, fix := err.Error(), ""
	if failure, ok := errors.AsType[*adapters.Failure](err); ok {
		if message, fix, _ = strings.Cut(failure.Sentence, ". "); isUnreachable(err) {
			message = failure.Cause.Error()
		}
	}
	report.Error(message, cmp.Or(fix, "see OpenClaw's log"))
}
