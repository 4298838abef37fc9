package codex_test

import (
	"bufio"
	"os"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
)

type appServer struct {
	initialized bool
	loaded      map[string]string // the parameters, by thread
	deaf        bool
	asking      [2]string // the thread and turn that wait for a decision
}

func standInServer() {
	server := &appServer{loaded: map[string]string{}}
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, 4<<20)
	for input.Scan() {
		switch message := gjson.Parse(input.Text()); {
		case server.deaf || !message.Get("id").Exists():
		case message.Get("result").Exists():
			complete(server.asking[0], server.asking[1], "decision="+message.Get("result.decision").Str)
		default:
			if problem := server.call(message.Get("id").Int(), message.Get("method").Str, message.Get("params")); problem != "" {
				emit(`{"error":{"code":-32600,"message":%s},"id":%s}`, problem, message.Get("id").Int())
			}
		}
	}
}

func (s *appServer) call(id int64, method string, params gjson.Result) (problem string) {
	thread := params.Get("threadId").Str
	switch {
	case method == "initialize" && params.Get("clientInfo.name").Exists():
		s.initialized = true
	case !s.initialized:
		return "Not initialized"
	case method == "thread/start" || method == "thread/resume":
		return s.open(id, thread, params)
	case s.loaded[thread] == "":
		return "thread not found: " + thread
	case method == "thread/unsubscribe":
		delete(s.loaded, thread)
	case method == "turn/start":
		s.turn(id, thread, params)
		return ""
	case method == "turn/interrupt":
		defer end(thread, params.Get("turnId").Str, "interrupted", nil)
	case method != "thread/backgroundTerminals/clean":
		return "Invalid request: unknown variant `" + method + "`"
	}
	emit(`{"id":%s,"result":{}}`, id)
	return ""
}

func (s *appServer) open(id int64, thread string, params gjson.Result) (problem string) {
	switch {
	case os.Getenv("NO_SANDBOX") != "" && !params.Get("sandbox").Exists():
		return noSandboxError
	case thread == "":
		thread = uuid.NewString()
	case !isSaved(thread):
		return "no rollout found for thread id " + thread
	}
	if s.loaded[thread] == "" {
		s.loaded[thread] = params.Raw
	}
	emit(`{"id":%s,"result":{"thread":{"id":%s}}}`, id, thread)
	return ""
}

func (s *appServer) turn(id int64, thread string, params gjson.Result) {
	turn, prompt := uuid.NewString(), params.Get(`input.#(type=="text").text`).Str
	text, _ := respond(thread, prompt, s.loaded[thread]+params.Raw)
	reportUsage(thread, "an-earlier-turn") // as it does after a resume
	emit(`{"id":%s,"result":{"turn":{"id":%s,"status":"inProgress"}}}`, id, turn)
	emit(`{"method":"turn/started","params":{"threadId":%s,"turn":{"id":%s,"status":"inProgress"}}}`, thread, turn)
	retry := func(count, cause string) {
		emit(`{"method":"error","params":{"error":{"message":%s,"additionalDetails":%s},"willRetry":true,"threadId":%s,"turnId":%s}}`, "Reconnecting... "+count, cause, thread, turn)
	}
	switch prompt {
	case "HANG", "DEAF":
		s.deaf = prompt == "DEAF"
		emit(`{"method":"item/started","params":{"item":{"type":"commandExecution","id":"call_1","command":"/bin/bash -lc 'sleep 99'"},"threadId":%s,"turnId":%s}}`, thread, turn)
	case "BUSY", "LOGGED OUT":
		retry("1/5", retryCauses[prompt])
		retry("2/5", retryCauses[prompt])
	case "LIMIT":
		end(thread, turn, "failed", map[string]string{"message": limitMessage, "codexErrorInfo": "usageLimitExceeded"})
	case "EDIT":
		s.asking = [2]string{thread, turn}
		emit(`{"method":"item/started","params":{"item":{"type":"fileChange","id":"call_1","changes":[{"path":"/project/main.go","kind":{"type":"add"},"diff":"hi\n"}]},"threadId":%s,"turnId":%s}}`, thread, turn)
		emit(`{"method":"item/fileChange/requestApproval","id":0,"params":{"threadId":%s,"turnId":%s,"itemId":"call_1","reason":null,"grantRoot":null}}`, thread, turn)
	case "FLAKY":
		retry("1/5", "stream disconnected before completion")
		fallthrough
	default:
		complete(thread, turn, text)
	}
}

func complete(thread, turn, text string) {
	emit(`{"method":"item/agentMessage/delta","params":{"threadId":%s,"turnId":%s,"itemId":"msg_1","delta":%s}}`, thread, turn, text)
	emit(`{"method":"item/completed","params":{"item":{"type":"agentMessage","id":"msg_1","text":%s},"threadId":%s,"turnId":%s}}`, text, thread, turn)
	reportUsage(thread, turn)
	end(thread, turn, "completed", nil)
}

func reportUsage(thread, turn string) {
	emit(`{"method":"thread/tokenUsage/updated","params":{"threadId":%s,"turnId":%s,"tokenUsage":{"total":{"inputTokens":110,"outputTokens":55},"last":{"inputTokens":10,"outputTokens":5}}}}`, thread, turn)
}

func end(thread, turn, status string, failure any) {
	emit(`{"method":"turn/completed","params":{"threadId":%s,"turn":{"id":%s,"status":%s,"error":%s}}}`, thread, turn, status, failure)
}
