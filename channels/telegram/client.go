package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/calciforge/calciforge/channels/internal/remote"
	"github.com/calciforge/calciforge/internal/config"
)

const (
	callTimeout     = 30 * time.Second
	transferTimeout = 5 * time.Minute
	maxAnswer       = 32 << 20
)

var tokenShape = regexp.MustCompile(`^\d+:[\w-]+$`)

type params map[string]any

// client calls the Bot API. The token is part of every URL, so each error passes through scrub.
type client struct {
	base       string
	credential config.Credential
	resolved   atomic.Pointer[string]
	http       *http.Client
}

func newClient(base string, credential config.Credential) *client {
	return &client{base: base, credential: credential, http: remote.NewClient().Client}
}

// token reads the credential once, and again after Telegram has refused it.
func (c *client) token() (string, error) {
	if token := c.resolved.Load(); token != nil {
		return *token, nil
	}
	token, err := c.credential.Resolve()
	if err != nil {
		return "", fmt.Errorf("reading the bot token: %w", err)
	}
	if !tokenShape.MatchString(token) {
		return "", errors.New("the bot token is malformed: it should be digits, a colon and letters, as @BotFather gave it")
	}
	c.resolved.Store(&token)
	return token, nil
}

func secretOf(token string) string { return token[strings.IndexByte(token, ':')+1:] }

// scrub makes a new error, since a wrapped one would still hold the token.
func scrub(err error, token string) error {
	return errors.New(strings.ReplaceAll(err.Error(), secretOf(token), "***"))
}

// refusal is an error that the Bot API itself gave.
type refusal struct {
	Code        int    `json:"error_code"`
	Description string `json:"description"`
	Parameters  struct {
		RetryAfter int   `json:"retry_after"`
		MigrateTo  int64 `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Telegram answered %d: %s", r.Code, r.Description)
}

func (r *refusal) says(words string) bool {
	return strings.Contains(strings.ToLower(r.Description), words)
}

func (r *refusal) wait() time.Duration { return time.Duration(r.Parameters.RetryAfter) * time.Second }

// refusalIn returns the refusal that err is, or a zero one.
func refusalIn(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{}
}

// call runs a method, and decodes its result unless that is nil.
func (c *client) call(ctx context.Context, method string, p params, result any) error {
	return c.callWithin(ctx, callTimeout, method, p, result)
}

func (c *client) callWithin(ctx context.Context, timeout time.Duration, method string, p params, result any) error {
	return c.post(ctx, timeout, method, remote.JSON(p), result)
}

func (c *client) post(ctx context.Context, timeout time.Duration, method string, b remote.Body, result any) error {
	token, err := c.token()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/bot"+token+"/"+method, b.Data)
	if err != nil {
		return scrub(err, token)
	}
	request.ContentLength = b.Length
	request.Header.Set("Content-Type", b.Type)
	response, err := c.http.Do(request)
	if err != nil {
		return scrub(err, token)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return scrub(err, token)
	}
	return c.decode(response.StatusCode, data, token, result)
}

func (c *client) decode(status int, data []byte, token string, result any) error {
	answer := struct {
		refusal
		OK     bool `json:"ok"`
		Result any  `json:"result"`
	}{Result: result}
	err := json.Unmarshal(data, &answer)
	switch {
	case answer.OK:
		return err
	case status == http.StatusRequestEntityTooLarge:
		return &refusal{Code: status, Description: "the file is too large"}
	case answer.Code == 0:
		return fmt.Errorf("got HTTP %d, and no answer from the Bot API", status)
	case answer.Code == http.StatusUnauthorized:
		c.resolved.Store(nil)
	}
	answer.Description = strings.ReplaceAll(answer.Description, secretOf(token), "***")
	return &answer.refusal
}
