package fakemodel

import (
	"encoding/json"
	"fmt"
	"maps"
)

// formats are keyed by the last element of their path.
var formats = map[string]func(*reply){"completions": chatCompletions, "responses": responses, "messages": messages}

func with(base, more object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

func chatCompletions(r *reply) {
	head := object{"id": "chatcmpl-" + r.id, "object": "chat.completion.chunk", "created": 1, "model": r.request.Model}
	delta := func(fields object) {
		r.send("", with(head, object{"choices": []object{{"index": 0, "delta": fields}}}))
	}
	message := object{"role": "assistant"}
	delta(message)
	if r.call != nil {
		function := object{"name": r.call.name, "arguments": r.call.input}
		message["tool_calls"] = []object{{"index": 0, "id": "call_" + r.id, "type": "function", "function": function}}
		delta(object{"tool_calls": message["tool_calls"]})
	} else {
		message["content"] = r.stream(func(piece string) { delta(object{"content": piece}) })
	}
	head["usage"] = object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	choice := object{"index": 0, "finish_reason": r.reason("stop", "tool_calls", "length")}
	r.send("", with(head, object{"choices": []object{with(choice, object{"delta": object{}})}}))
	if r.request.Stream {
		fmt.Fprint(r.w, "data: [DONE]\n\n")
	}
	r.finish(with(head, object{"object": "chat.completion", "choices": []object{with(choice, object{"message": message})}}))
}

func responses(r *reply) {
	response := object{"id": "resp_" + r.id, "object": "response", "created_at": 1, "model": r.request.Model, "status": "in_progress", "output": []object{}}
	r.event("response.created", object{"response": response})
	var item object
	switch {
	case r.call == nil:
		item = object{"type": "message", "id": "msg_" + r.id, "role": "assistant", "content": []object{}}
	case r.call.freeform:
		item = object{"type": "custom_tool_call", "id": "ctc_" + r.id, "call_id": "call_" + r.id, "name": r.call.name, "input": r.call.input}
	default:
		item = object{"type": "function_call", "id": "fc_" + r.id, "call_id": "call_" + r.id, "name": r.call.name, "arguments": r.call.input}
	}
	r.event("response.output_item.added", object{"output_index": 0, "item": item})
	if r.call == nil {
		text := r.stream(func(piece string) {
			r.event("response.output_text.delta", object{"item_id": item["id"], "output_index": 0, "content_index": 0, "delta": piece})
		})
		item["content"] = []object{{"type": "output_text", "text": text, "annotations": []object{}}}
	}
	item["status"] = "completed"
	r.event("response.output_item.done", object{"output_index": 0, "item": item})
	status := r.reason("completed", "completed", "incomplete")
	if status == "incomplete" {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	response["status"], response["output"] = status, []object{item}
	response["usage"] = object{"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	r.event("response."+status, object{"response": response})
	r.finish(response)
}

func messages(r *reply) {
	usage := object{"input_tokens": InputTokens, "output_tokens": OutputTokens}
	message := object{"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": r.request.Model, "content": []object{}, "usage": usage}
	r.event("message_start", object{"message": message})
	block := object{"type": "text", "text": ""}
	if r.call != nil {
		block = object{"type": "tool_use", "id": "toolu_" + r.id, "name": r.call.name, "input": object{}}
	}
	r.event("content_block_start", object{"index": 0, "content_block": block})
	delta := func(fields object) { r.event("content_block_delta", object{"index": 0, "delta": fields}) }
	if r.call != nil {
		delta(object{"type": "input_json_delta", "partial_json": r.call.input})
		block["input"] = json.RawMessage(r.call.input)
	} else {
		block["text"] = r.stream(func(piece string) { delta(object{"type": "text_delta", "text": piece}) })
	}
	r.event("content_block_stop", object{"index": 0})
	reason := r.reason("end_turn", "tool_use", "max_tokens")
	r.event("message_delta", object{"delta": object{"stop_reason": reason, "stop_sequence": nil}, "usage": usage})
	r.event("message_stop", object{})
	r.finish(with(message, object{"content": []object{block}, "stop_reason": reason}))
}
