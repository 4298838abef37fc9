package scan

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/calciforge/calciforge/internal/config"
)

const (
	checkTimeout     = 5 * time.Second
	maxAnswerBytes   = 64 << 10
	maxStarlarkSteps = 50_000_000
)

// checkSettings is one of [[security.scanner_checks]].
type checkSettings struct {
	*config.Table
	Kind         string      `toml:"kind"`          // "starlark" or "remote_http"
	Path         config.Path `toml:"path"`          // the Starlark file, which defines scan(input)
	MaxCallstack int         `toml:"max_callstack"` // how deep its calls may nest; default 64
	URL          string      `toml:"url"`           // the remote service, which answers POST /scan
	FailClosed   bool        `toml:"fail_closed"`   // block when the check itself fails; default false
}

func (c *checkSettings) Defaults() { c.MaxCallstack = 64 }

type checkInput struct {
	URL     string `json:"url"`
	Content string `json:"content"`
	Context string `json:"context"`
}

type checkAnswer struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
}

type asker func(context.Context, checkInput) (checkAnswer, error)

type check struct {
	name       string
	failClosed bool
	ask        asker
}

func newChecks(table settings) (checks []check) {
	const remote = "the remote check"
	for _, c := range table.Checks {
		switch c.Kind {
		case "starlark":
			c.Require("path")
			ask, err := loadStarlark(string(c.Path), c.MaxCallstack)
			if err != nil {
				c.Errorf("path", "cannot be used: %v", err)
			}
			checks = append(checks, check{"the check " + filepath.Base(string(c.Path)), c.FailClosed, ask})
		case "remote_http":
			ask, err := remoteCheck(c.URL)
			if err != nil {
				c.Errorf("url", "%v", err)
			}
			checks = append(checks, check{remote, c.FailClosed, ask})
		default:
			c.Errorf("kind", `must be "starlark" or "remote_http"`)
		}
	}
	if address := os.Getenv("CALCIFORGE_REMOTE_SCANNER_URL"); address != "" {
		ask, err := remoteCheck(address)
		if err != nil {
			table.Errorf("scanner_checks", "CALCIFORGE_REMOTE_SCANNER_URL %v", err)
		}
		setting := strings.ToLower(os.Getenv("CALCIFORGE_REMOTE_SCANNER_FAIL_CLOSED"))
		failClosed, _ := strconv.ParseBool(setting)
		checks = append(checks, check{remote, failClosed || setting == "yes" || setting == "on", ask})
	}
	return checks
}

func remoteCheck(address string) (asker, error) {
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("must be an http:// or https:// URL")
	}
	if !strings.HasSuffix(endpoint.Path, "/scan") {
		endpoint = endpoint.JoinPath("scan")
	}
	client := &http.Client{Timeout: checkTimeout}
	return func(ctx context.Context, input checkInput) (answer checkAnswer, err error) {
		body, _ := json.Marshal(input)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
		if err != nil {
			return answer, err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return answer, errors.Unwrap(err) // without the URL, which may hold a key
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return answer, fmt.Errorf("it answered %d", response.StatusCode)
		}
		err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
		return answer, err
	}, nil
}

func loadStarlark(path string, maxCallstack int) (asker, error) {
	// Without recursion, calls nest no deeper than the file has functions.
	globals, err := starlark.ExecFileOptions(&syntax.FileOptions{Set: true}, newThread(maxCallstack), path, nil, nil)
	if err != nil {
		return nil, err
	}
	scan, ok := globals["scan"].(starlark.Callable)
	if !ok {
		return nil, errors.New("it must define scan(input)")
	}
	return func(ctx context.Context, input checkInput) (checkAnswer, error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		thread := newThread(maxCallstack)
		defer context.AfterFunc(ctx, func() { thread.Cancel("out of time") })()
		argument := starlark.NewDict(3)
		for key, value := range map[string]string{"url": input.URL, "content": input.Content, "context": input.Context} {
			_ = argument.SetKey(starlark.String(key), starlark.String(value))
		}
		result, err := starlark.Call(thread, scan, starlark.Tuple{argument}, nil)
		if fields, ok := result.(*starlark.Dict); ok {
			return checkAnswer{field(fields, "verdict"), field(fields, "reason")}, nil
		}
		verdict, _ := starlark.AsString(result)
		return checkAnswer{Verdict: verdict}, err
	}, nil
}

// newThread makes a thread that looks at its limits at every step, the only hook that Starlark has.
func newThread(maxCallstack int) *starlark.Thread {
	thread := &starlark.Thread{Print: func(*starlark.Thread, string) {}, OnMaxSteps: func(thread *starlark.Thread) {
		if thread.CallStackDepth() > maxCallstack {
			thread.Cancel("calls nest deeper than max_callstack")
		} else if thread.Steps > maxStarlarkSteps {
			thread.Cancel("too many steps")
		}
	}}
	thread.SetMaxExecutionSteps(1)
	return thread
}

func field(fields *starlark.Dict, key string) string {
	value, _, _ := fields.Get(starlark.String(key))
	text, _ := starlark.AsString(value)
	return text
}
