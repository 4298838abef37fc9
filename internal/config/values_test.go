package config_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
)

const token = "sk-0123456789"

type adapterKeys struct {
	*config.Table
	APIKey config.Credential          `toml:"api_key"`
	Env    map[string]config.Template `toml:"env"`
}

// decode reads an agent's keys as an adapter does, beside files that hold a token and nothing.
func decode(t *testing.T, lines string) (*config.Config, adapterKeys) {
	t.Helper()
	cfg := load(t, "[[agents]]\nid = 'a'\nkind = 'any'\n"+lines)
	save(t, filepath.Join(filepath.Dir(cfg.Path), "token"), "\ufeff"+token+"\r\n")
	save(t, filepath.Join(filepath.Dir(cfg.Path), "blank"), "\n")
	t.Setenv("HOME", filepath.Dir(cfg.Path))
	var keys adapterKeys
	cfg.Agents[0].Decode(&keys)
	return cfg, keys
}

func TestACredentialResolvesAndIsMaskedInEveryForm(t *testing.T) {
	t.Setenv("TOKEN", token)
	for _, lines := range []string{
		`api_key = "` + token + `"`,
		`api_key = "{{secret:TOKEN}}"`,
		`api_key_file = "token"`,
		`api_key_file = "~/token"`,
		"api_key = 'the file wins'\napi_key_file = 'token'",
	} {
		cfg, keys := decode(t, lines)
		if warnings, err := cfg.Problems(); warnings != nil || err != nil {
			t.Errorf("%s: %v, %v", lines, warnings, err)
		}
		if got := cfg.Secrets.Hide(token); got != secrets.Mask {
			t.Errorf("%s: before its first use, the value shows as %q", lines, got)
		}
		if got, err := keys.APIKey.Resolve(); got != token || err != nil {
			t.Errorf("%s: got %q, %v", lines, got, err)
		}
		listed := slices.Contains(cfg.CredentialFiles(), filepath.Join(filepath.Dir(cfg.Path), "token"))
		if listed != strings.Contains(lines, "_file") {
			t.Errorf("%s: the credential files are %v", lines, cfg.CredentialFiles())
		}
	}
}

func TestAMissingCredentialWarnsAndFailsWhereItIsUsed(t *testing.T) {
	for lines, want := range map[string]string{
		`api_key = "{{secret:ABSENT}}"`: "ABSENT is not set",
		`api_key_file = "absent"`:       "no such file",
		`api_key_file = "blank"`:        "is empty",
	} {
		cfg, keys := decode(t, lines)
		warnings, err := cfg.Problems()
		if err != nil {
			t.Errorf("%s stops the program: %v", lines, err)
		}
		wantAll(t, warnings, want)
		_, err = keys.APIKey.Resolve()
		wantAll(t, err, want)
	}
}

func TestErrorsNeverQuoteACredential(t *testing.T) {
	for lines, want := range map[string]string{
		`api_key = ["` + token + `"]`:         "api_key must be text in quotes, not a list",
		`api_key = "` + token + `{{secret:X"`: "malformed",
		`env = "KEY=` + token + `"`:           `env must be a table, such as { NAME = "value" }`,
		`apikey = "` + token + `"`:            `did you mean "api_key"?`,
	} {
		cfg, _ := decode(t, lines)
		got := fmt.Sprint(cfg.Problems())
		if wantAll(t, got, want); strings.Contains(got, token) {
			t.Errorf("the credential shows in %s", got)
		}
	}
}

func TestVariablesTakeSecrets(t *testing.T) {
	t.Setenv("TOKEN", token)
	cfg, keys := decode(t, `env = { HEADER = "Bearer {{secret:TOKEN}}" }`)
	if got := cfg.Secrets.Hide(token); got != secrets.Mask {
		t.Errorf("before its first use, the value shows as %q", got)
	}
	if got, err := keys.Env["HEADER"].Resolve(); got != "Bearer "+token || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
