package claude_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
)

// With this variable, the test binary stands in for Claude Code 2.1 and keeps its sessions in
// that directory. Its lines and errors are the real program's, less the fields that nobody reads.
const standInVariable = "STAND_IN_STATE"

func TestMain(m *testing.M) {
	if state := os.Getenv(standInVariable); state != "" {
		standIn(state)
		return
	}
	os.Exit(m.Run())
}

func fail(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(1)
}

// emit prints a line, with each argument as JSON.
func emit(format string, args ...any) {
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	fmt.Printf(format+"\n", args...)
}

func parseFlags() map[string]string {
	switches := []string{"--print", "--verbose", "--include-partial-messages", "--restricted", "--strict-mcp-config", "--no-session-persistence"}
	valued := []string{
		"--input-format", "--output-format", "--model", "--resume", "--add-dir", "--permission-mode", "--permission-prompt-tool",
		"--tools", "--disallowed-tools", "--settings", "--effort",
	}
	flags := map[string]string{}
	for args := os.Args[1:]; len(args) > 0; args = args[1:] {
		switch name := args[0]; {
		case slices.Contains(switches, name):
			flags[name] = "on"
		case slices.Contains(valued, name) && len(args) > 1:
			flags[name], args = args[1], args[1:]
		default:
			fail("error: unknown option '%s'", name)
		}
	}
	if flags["--print"] == "" || flags["--verbose"] == "" || flags["--input-format"] != "stream-json" || flags["--output-format"] != "stream-json" {
		fail("Error: When using --print, --output-format=stream-json requires --verbose")
	}
	if settings, ok := flags["--settings"]; ok && !json.Valid([]byte(settings)) {
		fail("Error: Invalid JSON provided to --settings")
	}
	return flags
}

func standIn(state string) {
	flags, id := parseFlags(), uuid.NewString()
	if resumed, ok := flags["--resume"]; ok {
		if _, err := os.Stat(filepath.Join(state, resumed)); err != nil {
			emit(`{"type":"result","subtype":"error_during_execution","is_error":true,"errors":[%s]}`, "No conversation found with session ID: "+resumed)
			fail("No conversation found with session ID: %s", resumed)
		}
		id = resumed
	}
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, 4<<20)
	for input.Scan() {
		message := gjson.Parse(input.Text())
		if message.Get("type").Str != "user" || message.Get("message.role").Str != "user" {
			fail("Error: Expected message role 'user'")
		}
		prompt := message.Get(`message.content.#(type=="text").text`).Str
		if strings.HasPrefix(prompt, "/") && !message.Get("client_composed").Bool() {
			prompt = "ran a command"
		}
		history, _ := os.ReadFile(filepath.Join(state, id))
		_ = os.WriteFile(filepath.Join(state, id), append(history, '.'), 0o600)
		emit(`{"type":"system","subtype":"init","session_id":%s}`, id)
		answer(id, prompt, fmt.Sprintf("%s prior=%d pid=%d args=%q", prompt, len(history), os.Getpid(), os.Args[1:]), input)
	}
}

func answer(id, prompt, text string, input *bufio.Scanner) {
	say := func(text string) {
		emit(`{"type":"stream_event","event":{"content_block":{"text":"","type":"text"},"index":0,"type":"content_block_start"},"parent_tool_use_id":null,"session_id":%s}`, id)
		emit(`{"type":"stream_event","event":{"delta":{"text":%s,"type":"text_delta"},"index":0,"type":"content_block_delta"},"parent_tool_use_id":null,"session_id":%s}`, text, id)
		emit(`{"type":"assistant","message":{"content":[{"text":%s,"type":"text"}],"role":"assistant"},"parent_tool_use_id":null}`, text)
	}
	apiError := func(kind, text string) {
		emit(`{"type":"assistant","message":{"model":"<synthetic>","content":[{"type":"text","text":%s}]},"error":%s}`, text, kind)
		emit(`{"type":"result","subtype":"success","is_error":true,"result":%s,"session_id":%s}`, text, id)
	}
	switch prompt {
	case "DEAF":
		signal.Ignore(syscall.SIGTERM)
		fallthrough
	case "HANG":
		say("working")
		time.Sleep(time.Hour)
	case "CRASH":
		os.Exit(3)
	case "EMPTY":
		text = ""
	case "HUGE":
		text = strings.Repeat("語", 400_000)
	case "LOGGED OUT":
		apiError("authentication_failed", "Not logged in · Please run /login")
		return
	case "LIMIT":
		emit(`{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":1798905826,"rateLimitType":"five_hour"}}`)
		apiError("rate_limit", "You've hit your 5-hour limit · resets 4:03pm (UTC)")
		return
	case "BUSY":
		emit(`{"type":"system","subtype":"api_retry","attempt":1,"max_retries":10,"retry_delay_ms":31123,"error_status":429,"error":"rate_limit"}`)
		time.Sleep(time.Hour)
	case "FLAKY":
		emit(`{"type":"system","subtype":"api_retry","attempt":1,"max_retries":10,"retry_delay_ms":574,"error_status":500,"error":"server_error"}`)
	case "EDIT":
		const edit = `{"file_path":"/project/main.go","old_string":"a\nb","new_string":"c"}`
		say("Let me look.")
		emit(`{"type":"assistant","message":{"content":[{"id":"toolu_1","input":` + edit + `,"name":"Edit","type":"tool_use"}]},"parent_tool_use_id":null}`)
		emit(`{"type":"control_request","request_id":"r1","request":{"subtype":"can_use_tool","tool_name":"Edit","input":` + edit + `}}`)
		input.Scan()
		text = gjson.Get(input.Text(), `[response].#(request_id=="r1").response`).Raw
	}
	say(text)
	emit(`{"type":"result","subtype":"success","is_error":false,"stop_reason":"end_turn","result":%s,"session_id":%s,"total_cost_usd":9,`+
		`"usage":{"input_tokens":10,"cache_creation_input_tokens":0,"cache_read_input_tokens":2,"output_tokens":5},`+
		`"model_usage_since_last_result":{"claude-sonnet-5-6":{"costUSD":0.25}}}`, text, id)
}
