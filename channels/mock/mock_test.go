package mock_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/channeltest"
	"github.com/calciforge/calciforge/channels/mock"
	"github.com/calciforge/calciforge/internal/config"
)

// script posts a message until it gets a 200.
type script struct {
	t       *testing.T
	url     string
	client  *http.Client
	posting sync.WaitGroup
}

func start(t *testing.T) (channels.Channel, *script) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || listener.Close() != nil {
		t.Fatal("no free port")
	}
	cfg, err := config.Parse("config.toml", fmt.Sprintf("[[channels]]\nkind = 'mock'\ncontrol_port = %d", listener.Addr().(*net.TCPAddr).Port))
	if err != nil {
		t.Fatal(err)
	}
	s := &script{t: t, url: "http://" + listener.Addr().String(), client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	t.Cleanup(s.posting.Wait)
	return mock.New(cfg.Channels[0], slog.New(slog.DiscardHandler)), s
}

// call returns the status, or 0 if there was no answer.
func (s *script) call(ctx context.Context, route, body string, into any, header ...string) int {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(into)
	return response.StatusCode
}

func (s *script) Say(text string) {
	body, _ := json.Marshal(map[string]string{"sender": "owner", "text": text})
	ctx := s.t.Context()
	s.posting.Go(func() {
		for s.call(ctx, "POST /send", string(body), new(any)) != http.StatusOK && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	})
}

func (s *script) Shown() (shown []channeltest.Shown) {
	var listing struct {
		Data struct{ Sent []channeltest.Shown }
	}
	s.call(s.t.Context(), "GET /messages", "", &listing)
	return listing.Data.Sent
}

func TestTheChannelSuite(t *testing.T) {
	channeltest.Suite{Start: func(t *testing.T) (channels.Channel, channeltest.Person) { return start(t) }}.Run(t)
}

func TestTheControlAPI(t *testing.T) {
	channel, s := start(t)
	channeltest.Run(t, channel, &channeltest.Inbox{})
	ctx := t.Context()
	channeltest.Eventually(t, "health", func() bool { return s.call(ctx, "GET /health", "", new(any)) == http.StatusOK })
	for want, got := range map[int]int{
		http.StatusBadRequest:       s.call(ctx, "POST /send", "sender=owner", new(any)),
		http.StatusForbidden:        s.call(ctx, "POST /send", `{"sender": "owner", "text": "hi"}`, new(any), "Origin", "https://example.com"),
		http.StatusMethodNotAllowed: s.call(ctx, "GET /send", "", new(any)),
	} {
		if got != want {
			t.Errorf("got status %d, want %d", got, want)
		}
	}
	if _, err := channel.Send(ctx, channels.Outgoing{Text: "unprompted"}); err != nil || len(s.Shown()) != 1 {
		t.Fatalf("sent %v, %v", s.Shown(), err)
	}
	if s.call(ctx, "POST /clear", "", new(any)); len(s.Shown()) != 0 {
		t.Errorf("%v outlived /clear", s.Shown())
	}
}
