package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	clients     = 16
	chunks      = 200
	chunkGap    = 5 * time.Millisecond
	openStreams = 1000

	usage       = `"usage":{"prompt_tokens":24,"completion_tokens":200,"total_tokens":224}`
	wholeAnswer = `{"id":"chatcmpl-1","object":"chat.completion","created":1700000000,"model":"large-model",` +
		`"choices":[{"index":0,"message":{"role":"assistant","content":"Forty-two."},"finish_reason":"stop"}],` + usage + `}`
)

// mode is how the provider answers. It travels as the User-Agent, which both proxies pass on.
type mode string

const (
	whole mode = "whole"
	burst mode = "burst" // a stream with no pauses
	paced mode = "paced" // a chunk every chunkGap
	quiet mode = "quiet" // one chunk, then nothing
)

var events = func() (list []string) {
	const chunk = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1700000000,"model":"large-model",` +
		`"choices":[{"index":0,"delta":%s,"finish_reason":%s}]%s}` + "\n\n"
	for i := range chunks {
		list = append(list, fmt.Sprintf(chunk, fmt.Sprintf(`{"content":" word%d"}`, i), "null", ""))
	}
	return append(list, fmt.Sprintf(chunk, "{}", `"stop"`, ","+usage), "data: [DONE]\n\n")
}()

func provide(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	asked := mode(r.UserAgent())
	if asked == whole {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, wholeAnswer)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
		switch asked {
		case paced:
			time.Sleep(chunkGap)
		case quiet:
			<-r.Context().Done()
			return
		}
	}
}

// workload is a request, and the answer that it must get.
type workload struct {
	mode
	body, answer []byte
}

// newWorkload puts the model last, where a gateway has to pass the whole body to find it.
func newWorkload(model string, m mode, history string) workload {
	w := workload{mode: m, answer: []byte(strings.Join(events, ""))}
	if m == whole {
		w.answer = []byte(wholeAnswer)
	}
	w.body = fmt.Appendf(nil, `{"messages":[{"role":"system","content":"Answer briefly."},%s{"role":"user","content":"What is six times seven?"}],`+
		`"temperature":0,"max_tokens":256,"stream":%t,"model":%q}`, history, m != whole, model)
	return w
}

// agentHistory is about 200 KB of tool calls whose results are source code, dense with escapes.
func agentHistory() string {
	source := strings.Repeat(`def price(order):\n    if order[\"currency\"] != \"€\":\n        raise ValueError(order)\n    return sum(line.amount for line in order.lines)\n\n`, 18)
	var history strings.Builder
	for i := range 70 {
		fmt.Fprintf(&history, `{"role":"assistant","content":null,"tool_calls":[{"id":"call_%d","type":"function",`+
			`"function":{"name":"read","arguments":"{\"path\":\"shop/m%[1]d.py\"}"}}]},{"role":"tool","tool_call_id":"call_%[1]d","content":"%s"},`, i, source)
	}
	return history.String()
}

func (w workload) open(s *server) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, s.url, bytes.NewReader(w.body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, "User-Agent": {string(w.mode)}}
	return s.client.Do(request)
}

func (w workload) once(s *server) error {
	response, err := w.open(s)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Equal(answer, w.answer) {
		return fmt.Errorf("a wrong answer (%d): %.300s", response.StatusCode, answer)
	}
	return err
}

// drive sends that many requests from all clients at once, and checks every answer.
func (w workload) drive(s *server, requests int) error {
	var group errgroup.Group
	var sent atomic.Int64
	for range clients {
		group.Go(func() (err error) {
			for err == nil && sent.Add(1) <= int64(requests) {
				err = w.once(s)
			}
			return err
		})
	}
	return group.Wait()
}

func memoryPerOpenStream(s *server) (float64, error) {
	w, before := newWorkload(alias, quiet, ""), s.kilobytes("VmRSS")
	for range openStreams {
		response, err := w.open(s)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("status %d", response.StatusCode)
		}
	}
	return (s.kilobytes("VmRSS") - before) / openStreams, nil
}

func peakMemoryForHugeBody(s *server) (float64, error) {
	image := `{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 50_000_000) + `"}}]},`
	err := newWorkload(alias, whole, image).once(s)
	return s.kilobytes("VmHWM") / 1024, err
}
