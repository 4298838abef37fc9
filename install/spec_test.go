package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/install"
	"github.com/calciforge/calciforge/internal/testkit/check"
)

const goodSpec = "name=claw,adapter=openclaw-channel,host=me@claw.test,endpoint=http://claw.test:18789,reply_webhook=http://hub.test:18797/hooks/reply"

func TestABadSpecNamesItsKeyAndShowsNoToken(t *testing.T) {
	for change, want := range map[string]string{
		"name=../x":                       "name must",
		"host=-oProxyCommand=x":           "host must",
		"host=box;id":                     "host must",
		"host=":                           "host is missing",
		"endpoint=claw.test:18789":        "endpoint must",
		"endpoint=http://me:SECRET@claw":  "endpoint must",
		"reply_webhook=http://hub.test/":  "reply_webhook must end in /hooks/reply",
		"reply_port=70000":                "reply_port must",
		"reply_bind=http://hub.test":      "reply_bind must",
		"openclaw_agent_id=my agent":      "openclaw_agent_id must",
		"auth_token=SECRET,SECRET":        "the text after auth_token",
		"auth_token=SECRET,SECRET==":      "the text after auth_token",
		"auth_token=${SECRET}":            "auth_token must",
		"reply_auth_token=REPLACE_WITH_X": "reply_auth_token is still the example's",
		"api_key_file=/no/such/file":      "api_key_file cannot be read",
		"auth_tokn=SECRET":                `did you mean "auth_token"`,
		"adapter=openclaw-chanel":         `did you mean "openclaw-channel"`,
		"adapter=zeroclaw-native":         `not supported: use "openai-compat"`,
		"linux_hardening=1":               "linux_hardening is not supported",
		"policy_endpoint=http://p.test":   "policy_endpoint is not supported",
		"name=FIRST":                      "name is that of an earlier",
	} {
		_, err := install.ParseSpecs([]string{"name=first,adapter=cli,command=true", goodSpec + "," + change}, false)
		if err == nil || !strings.Contains(err.Error(), "--claw 2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", change, err, want)
		}
	}
}

func TestASpecIsReadAsPeopleTypeIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	check.Must(t, os.WriteFile(file, []byte("\ufefffrom-a-file\r\n"), 0o600))
	specs, err := install.ParseSpecs([]string{goodSpec + ",\n  name = last , api_key=a=b==,auth_token_file=/ignored,reply_auth_token_file=" + file + ","}, false)
	if check.Must(t, err); specs[0].Name != "last" || specs[0].Token != "a=b==" || specs[0].ReplyToken != "from-a-file" {
		t.Errorf("got %+v", specs[0])
	}
}
