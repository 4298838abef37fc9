package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/adapters/openclaw"
	"github.com/calciforge/calciforge/callback"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/egress"
	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/suggest"
	"github.com/calciforge/calciforge/internal/textfile"
)

const openClawKind = "openclaw-channel"

// adapterKeys lists each adapter's keys beyond the common ones. A ! marks one that is required.
var adapterKeys = map[string][]string{
	openClawKind: {
		"host!", "endpoint!", "reply_webhook!", "auth_token", "auth_token_file", "api_key", "api_key_file", "reply_auth_token",
		"reply_auth_token_file", "reply_bind", "reply_port", "openclaw_agent_id", "proxy_endpoint",
		"proxy_token", "proxy_token_file", "proxy_ca_file",
	},
	"openai-compat": {"endpoint!", "model", "auth_token", "auth_token_file", "api_key", "api_key_file"},
	"cli":           {"command!", "endpoint"},
}

var commonKeys = []string{"name!", "adapter!", "host", "key"}

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	validHost  = regexp.MustCompile(`^[\w\[:][\w.@:%/\[\]+-]*$`)
	validBind  = regexp.MustCompile(`^[\w.:%-]*$`)
	validToken = regexp.MustCompile(`^[!-~]+$`)
	// Text that is not like this may be the rest of a token with a comma in it, and is never shown.
	likeAKey = regexp.MustCompile(`^[a-z_-]{1,32}$`)
)

// Spec is one --claw: an agent to add, and where it runs.
type Spec struct {
	Name, Adapter     string
	Host, Key         string
	Token, ReplyToken string // "" to keep the one in place, or else make one

	values map[string]string
	proxy  egress.Access
}

// ParseSpecs reads each --claw, and reports all that is wrong with them. To uninstall, only name
// matters, and host for an OpenClaw.
func ParseSpecs(texts []string, toUninstall bool) ([]Spec, error) {
	var specs []Spec
	var errs []error
	for i, text := range texts {
		spec, problems := splitSpec(text)
		if problems = append(problems, spec.checkPlace(specs)...); !toUninstall {
			problems = slices.Concat(problems, spec.checkKeys(), spec.checkAddresses(), spec.readTokens(), spec.readProxy())
		}
		for _, problem := range problems {
			errs = append(errs, fmt.Errorf("--claw %d: %s", i+1, problem))
		}
		specs = append(specs, spec)
	}
	return specs, errors.Join(errs...)
}

func splitSpec(text string) (spec Spec, problems []string) {
	values, place := map[string]string{}, "at the start"
	for part := range strings.SplitSeq(text, ",") {
		key, value, found := strings.Cut(part, "=")
		switch key = strings.TrimSpace(key); {
		case key == "" && !found:
		case !found || !likeAKey.MatchString(key):
			problems = append(problems, "the text "+place+" is not key=value, with the key in lower case; a value cannot hold a comma")
		default:
			values[key], place = strings.TrimSpace(value), "after "+key
		}
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return Spec{Name: values["name"], Adapter: values["adapter"], Host: values["host"], Key: config.ExpandHome(values["key"]), values: values}, problems
}

func (s *Spec) checkPlace(earlier []Spec) (problems []string) {
	if !validName.MatchString(s.Name) {
		problems = append(problems, "name must be given, as up to 64 letters, digits, dots, - and _")
	}
	if s.Host != "" && !validHost.MatchString(s.Host) {
		problems = append(problems, "host must be what you would give ssh, such as user@box")
	}
	for _, other := range earlier {
		if strings.EqualFold(other.Name, s.Name) {
			problems = append(problems, "name is that of an earlier --claw")
		} else if s.Host != "" && s.Host == other.Host && s.mayBeOpenClaw() && other.mayBeOpenClaw() {
			problems = append(problems, "host is that of an earlier --claw: run the command once for each agent of one OpenClaw")
		}
	}
	return problems
}

func (s *Spec) mayBeOpenClaw() bool { return s.Adapter == openClawKind || s.Adapter == "" }

func (s *Spec) checkKeys() (problems []string) {
	own, known := adapterKeys[s.Adapter]
	switch kinds := slices.Sorted(maps.Keys(adapterKeys)); {
	case s.Adapter == "webhook" || strings.HasPrefix(s.Adapter, "zeroclaw"):
		return []string{fmt.Sprintf(`adapter %q is not supported: use "openai-compat" if it serves /v1/chat/completions, or else "cli"`, s.Adapter)}
	case !known:
		return []string{"adapter must be one of " + strings.Join(kinds, ", ") + suggest.Hint(s.Adapter, kinds)}
	}
	var keys []string
	for _, key := range slices.Concat(commonKeys, own) {
		key, required := strings.CutSuffix(key, "!")
		if keys = append(keys, key); required && key != "name" && s.values[key] == "" {
			problems = append(problems, key+" is missing")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		switch {
		case strings.HasPrefix(key, "linux_hardening"):
			problems = append(problems, key+" is not supported: to confine OpenClaw, run it in Calciforge's container")
		case key == "policy_endpoint":
			problems = append(problems, key+" is not supported: limit OpenClaw's tools under tools in openclaw.json")
		case key == "no_proxy":
			problems = append(problems, key+" is not supported, since OpenClaw's proxy setting has no exceptions but loopback: make them in the proxy")
		case !slices.Contains(keys, key):
			problems = append(problems, fmt.Sprintf("%s is not a key of %s%s", key, s.Adapter, suggest.Hint(key, keys)))
		}
	}
	return problems
}

func (s *Spec) url(key string) *url.URL {
	address, err := url.Parse(s.values[key])
	if err != nil {
		return &url.URL{}
	}
	return address
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func (s *Spec) checkAddresses() (problems []string) {
	for _, key := range []string{"endpoint", "reply_webhook", "proxy_endpoint"} {
		address := s.url(key)
		isWeb := (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != "" && isPort(cmp.Or(address.Port(), "80"))
		switch {
		case s.values[key] == "" || s.Adapter == "cli":
		case !isWeb || address.User != nil || address.RawQuery != "" || strings.Contains(s.values[key], "${"):
			problems = append(problems, key+" must be an http:// or https:// URL, with no password or query in it")
		case key == "reply_webhook" && !strings.HasSuffix(address.Path, callback.Path):
			problems = append(problems, key+" must end in "+callback.Path)
		}
	}
	if !isPort(cmp.Or(s.values["reply_port"], "1")) {
		problems = append(problems, "reply_port must be from 1 to 65535")
	}
	host, port, _ := net.SplitHostPort(withPort(cmp.Or(s.values["reply_bind"], "localhost"), defaultReplyPort))
	if !isPort(port) || !validBind.MatchString(host) {
		problems = append(problems, "reply_bind must be an address of the Calciforge host, with or without a port")
	}
	if !openclaw.ValidAgentID.MatchString(cmp.Or(s.values["openclaw_agent_id"], "main")) {
		problems = append(problems, "openclaw_agent_id must be up to 64 letters, digits, - and _")
	}
	return problems
}

func (s *Spec) readTokens() (problems []string) {
	var err, replyErr error
	s.Token, err = s.token("auth_token", "api_key", "auth_token_file", "api_key_file")
	s.ReplyToken, replyErr = s.token("reply_auth_token", "reply_auth_token_file")
	for _, err := range []error{err, replyErr} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// token reads the first of keys that is given.
func (s *Spec) token(keys ...string) (token string, err error) {
	at := slices.IndexFunc(keys, func(key string) bool { return s.values[key] != "" })
	if at < 0 {
		return "", nil
	}
	key := keys[at]
	if strings.HasSuffix(key, "_file") {
		token, err = textfile.Read(config.ExpandHome(s.values[key]))
	} else {
		token, err = new(secrets.Resolver).Expand(s.values[key])
	}
	switch token = strings.TrimSpace(token); {
	case err != nil:
		return "", fmt.Errorf("%s cannot be read: %w", key, err)
	case strings.HasPrefix(token, "REPLACE_WITH_"):
		return "", fmt.Errorf("%s is still the example's: give your own, or leave the key out to have one made", key)
	case !isToken(token):
		return "", fmt.Errorf("%s must be printable ASCII, with no space, ${ or {{ in it", key)
	}
	return token, nil
}

// isToken reports whether text can go in a header, and is no reference to a secret elsewhere.
func isToken(text string) bool {
	return validToken.MatchString(text) && !strings.Contains(text, "${") && !strings.Contains(text, "{{")
}
