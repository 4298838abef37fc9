package remote

import (
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
)

// BaseURL checks the value of a key that names a service's server, and returns it without a
// final slash.
func BaseURL(table *config.Table, key, value string) string {
	value = strings.TrimRight(strings.TrimSpace(value), "/")
	switch u, err := url.Parse(value); {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "":
		table.Errorf(key, `must be the address of a server, such as "http://127.0.0.1:8081"`)
	case u.Scheme == "http" && !listen.IsLoopback(u.Hostname()):
		table.Warnf(key, "sends messages and any token unencrypted: use https unless the network is private")
	}
	return value
}

// Token is a credential that is read once, and again after the service has refused it.
type Token struct {
	key        string
	credential config.Credential
	value      atomic.Pointer[string]
}

// RequireToken reports a credential that is not set. source says where to get it.
func RequireToken(table *config.Table, key string, credential config.Credential, source string) *Token {
	if !credential.IsSet() {
		table.Errorf(key+"_file", "is required: name a file that holds %s, or set %s", source, key)
	}
	return &Token{key: key, credential: credential}
}

// Get returns the token.
func (t *Token) Get() (string, error) {
	if value := t.value.Load(); value != nil {
		return *value, nil
	}
	value, err := t.credential.Resolve()
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", t.key, err)
	}
	if strings.ContainsFunc(value, unicode.IsSpace) {
		return "", fmt.Errorf("%s holds more than one word: it should be the token alone", t.key)
	}
	t.value.Store(&value)
	return value, nil
}

// Forget has the next Get read the token anew.
func (t *Token) Forget() { t.value.Store(nil) }

// Refused forgets the token, and adds its key to the service's refusal.
func (t *Token) Refused(cause error) error {
	t.Forget()
	return fmt.Errorf("%s was refused: %w", t.key, cause)
}

// IsReadable reports whether there is a token to check. Doctor itself reports one that is missing.
func (t *Token) IsReadable() bool {
	_, err := t.credential.Resolve()
	return err == nil
}
