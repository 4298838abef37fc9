package acpx

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
)

// transcript reads the ACP messages, of both directions, that acpx prints during a prompt.
type transcript struct {
	events   adapters.Events
	resuming string // the ACP session that must go on, if any

	prompted   bool // what comes before the prompt is a replay
	request    gjson.Result
	reply      local.Reply
	gap        string // goes before the next text, which a tool call parted from the last
	notes      []string
	stopReason string
	failed     bool // the reply is an error's text
	usage      adapters.Usage
	problem    gjson.Result
}

func (t *transcript) read(line []byte) error {
	message := gjson.ParseBytes(line)
	params := message.Get("params")
	switch message.Get("method").Str {
	case "session/prompt":
		// When acpx cannot resume, it starts an empty session and tells nobody.
		id := params.Get("sessionId").Str
		if t.resuming != "" && id != t.resuming {
			return adapters.ErrSessionLost
		}
		t.prompted = true
		t.events.Session(id)
	case "session/update":
		if t.prompted {
			t.update(params.Get("update"))
		}
	case "session/request_permission":
		t.request = params
	case "":
		t.response(message)
	}
	return nil
}

func (t *transcript) update(update gjson.Result) {
	switch update.Get("sessionUpdate").Str {
	case "agent_message_chunk":
		if update.Get("content.type").Str != "text" {
			t.notes = []string{`Part of the reply was not text, and was left out. An agent of kind "acp" can send it.`}
		} else if kept := t.reply.Add(t.gap + update.Get("content.text").Str); kept != "" {
			if t.gap = ""; !t.failed {
				t.events.Text(kept)
			}
		}
	case "session_info_update":
		// codex-acp then gives its error as the reply, and ends the turn as usual.
		if update.Get("_meta.codex.threadStatus.type").Str == "systemError" {
			t.failed, t.reply = true, local.Reply{}
		}
	case "tool_call", "tool_call_update":
		if t.reply.Len() > 0 && update.Get("sessionUpdate").Str == "tool_call" {
			t.gap = "\n\n"
		}
		if title := update.Get("title").Str; title != "" {
			t.events.Tool(local.Quote(title))
		}
	}
}

func (t *transcript) response(message gjson.Result) {
	result := message.Get("result")
	switch {
	case message.Get("error").Exists():
		t.problem = message.Get("error")
	case result.Get("stopReason").Exists():
		t.stopReason = result.Get("stopReason").Str
		t.usage = adapters.Usage{InputTokens: result.Get("usage.inputTokens").Int(), OutputTokens: result.Get("usage.outputTokens").Int()}
	case result.Get("outcome").Exists():
		for _, option := range t.request.Get("options").Array() {
			if option.Get("optionId").Str == result.Get("outcome.optionId").Str && strings.HasPrefix(option.Get("kind").Str, "allow") {
				return
			}
		}
		t.events.Notice("A request was refused, since the agent's tools setting does not allow it: " +
			local.Quote(cmp.Or(t.request.Get("toolCall.title").Str, "a tool call")))
	}
}

func (t *transcript) result(program *local.Program) (adapters.Result, error) {
	result := t.reply.Result()
	if t.failed {
		return adapters.Result{}, program.Failure(result.Text)
	}
	result.Usage, result.Notes = t.usage, append(result.Notes, t.notes...)
	var cutOff string
	switch t.stopReason {
	case "max_tokens", "max_turn_requests":
		cutOff = "It stopped at its length limit."
	case "refusal":
		cutOff = "It declined to go on."
	case "cancelled":
		cutOff = "It ended the turn early."
	default:
		return result, nil
	}
	if result.Text == "" {
		return adapters.Result{}, &adapters.Failure{Class: adapters.Refused, Sentence: cutOff}
	}
	result.Notes = append(result.Notes, cutOff)
	return result, nil
}
