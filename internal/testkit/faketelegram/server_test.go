package faketelegram_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
)

func call(t *testing.T, server *faketelegram.Server, method, query string) string {
	form := url.Values{}
	for pair := range strings.SplitSeq(query, ";") {
		key, value, _ := strings.Cut(pair, "=")
		form.Set(key, value)
	}
	response, err := http.PostForm(server.URL+"/bot"+faketelegram.Token+"/"+method, form)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestItRefusesWhatTelegramRefuses(t *testing.T) {
	server := faketelegram.Start(t)
	server.Topic(-5, faketelegram.General, 1).Say("", faketelegram.Document("big", "", make([]byte, 20<<20+1)))
	const html = "chat_id=-5;parse_mode=HTML;text="
	for _, c := range []struct{ method, query, want string }{
		{"sendMessage", html + "<b>" + strings.Repeat("a", 4096) + "</b>", `"message_id":1002`},
		{"sendMessage", html + strings.Repeat("😀", 2049), "message is too long"},
		{"sendMessage", html + "<b> </b>", "text is empty"},
		{"sendMessage", html + "a < b", "can't parse entities"},
		{"sendMessage", html + "<p>a</p>", "can't parse entities"},
		{"sendMessage", html + "<b><i>a</b></i>", "can't parse entities"},
		{"sendMessage", html + "<b>a", "can't parse entities"},
		{"sendMessage", html + "a;message_thread_id=1", "thread not found"},
		{"sendMessage", "chat_id=9;text=a", "chat not found"},
		{"sendMessage", html + `a;reply_markup={"inline_keyboard":[[{"text":"a","callback_data":"` + strings.Repeat("x", 65) + `"}]]}`, "BUTTON_DATA_INVALID"},
		{"editMessageText", html + "a;message_id=1002", `"ok":true`},
		{"editMessageText", html + "a;message_id=1002", "not modified"},
		{"getFile", "file_id=file1", "file is too big"},
	} {
		if got := call(t, server, c.method, c.query); !strings.Contains(got, c.want) {
			t.Errorf("%s %.60s: got %.200s, want %s", c.method, c.query, got, c.want)
		}
	}
}

func TestUpdatesStayUntilConfirmedAndASecondPollerEndsTheFirst(t *testing.T) {
	server := faketelegram.Start(t)
	server.Private(1).Say("hello")
	for range 2 {
		if got := call(t, server, "getUpdates", "timeout=30"); !strings.Contains(got, `"update_id":500000`) {
			t.Fatalf("got %s", got)
		}
	}
	first := make(chan string)
	go func() { first <- call(t, server, "getUpdates", "timeout=30;offset=500001") }()
	server.WaitFor(t, "the confirmation", func() bool { return server.Pending() == 0 })
	call(t, server, "getUpdates", "timeout=0")
	if got := <-first; !strings.Contains(got, `"error_code":409`) {
		t.Errorf("got %s", got)
	}
}
