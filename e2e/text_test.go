package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/faketelegram"
	"github.com/calciforge/calciforge/internal/testkit/scripted"
)

// reciter is an agent that answers with the file that the message names.
const reciter = `
[[agents]]
id = "reciter"
kind = "cli"
command = "cat"
args = ["{message}"]
`

func (s *scene) recite(text string) string {
	s.Helper()
	s.expect(s.owner, "!switch reciter", "Now talking")
	before := len(s.owner.Shown())
	s.expect(s.owner, s.home.Write("reply.md", text+"\n\nTHE END"), "THE END")
	var parts []string
	for _, message := range s.owner.Shown()[before:] {
		parts = append(parts, message.Text)
	}
	return strings.Join(parts, "\n")
}

func pixel() []byte {
	data, _ := base64.StdEncoding.DecodeString(scripted.PNG)
	return data
}

func TestRepliesReadAsWritten(t *testing.T) {
	s := newScene(t, cast{tables: reciter})
	literal := []string{"2*3*4", "snake_case_name", "https://example.com/a__b__c", "a < b && c > d"}
	holds(t, s.recite(strings.Join(literal, " and ")+"\n\n````\n```go\n<b>x</b>\n```\n````"), append(literal, "```go\n<b>x</b>\n```")...)
}

func TestRefusedMarkupGoesAgainPlain(t *testing.T) {
	s := newScene(t, cast{})
	s.telegram.Fail("sendMessage", 1, faketelegram.BadMarkup)
	message := s.expect(s.owner, "!help", "!switch AGENT")
	equal(t, message.HTML, "")
	lacks(t, message.Text, "<code>")
}

func TestLongRepliesAreSplitWhole(t *testing.T) {
	s := newScene(t, cast{tables: reciter})
	var code strings.Builder
	for i := range 300 {
		fmt.Fprintf(&code, "if a < %d && b { run(line_%d_) }\n", i, i)
	}
	text := s.recite(strings.Repeat("😀", 5000) + "\n\n```go\n" + code.String() + "```")
	equal(t, strings.Count(text, "😀"), 5000)
	for line := range strings.Lines(code.String()) {
		equal(t, strings.Count(text, strings.TrimSpace(line)), 1)
	}
}

func TestASplitPasteIsOnePrompt(t *testing.T) {
	s := newScene(t, cast{tables: "[[agents]]\nid = 'count'\nkind = 'cli'\ncommand = 'sh'\nargs = ['-c', 'echo bytes=${#0}', '{message}']"})
	s.expect(s.owner, "!switch count", "Now talking")
	s.owner.Say(strings.Repeat("a", 4096))
	s.expect(s.owner, strings.Repeat("b", 1904), "bytes=6000")
	s.owner.Say("one")
	s.expect(s.owner, "three", "bytes=5")
	equal(t, shown(s.owner, "bytes="), 3)
}

func TestMarkupAndQuotesReachTheAgent(t *testing.T) {
	s := newScene(t, cast{})
	earlier := s.owner.Say("!ping")
	s.owner.Await(t, "pong")
	s.expect(s.owner, "fix run now", "ECHO[", faketelegram.Mark("code", "run"), faketelegram.Mark("bold", "now"), faketelegram.ReplyTo(earlier.ID))
	holds(t, s.home.Ask("--agent", "beta", "what was said"), "> !ping\n\nfix `run` **now**")
}

func TestAnAlbumIsOneTurn(t *testing.T) {
	s := newScene(t, cast{})
	photos := make([][]byte, 8)
	for i := range photos {
		photos[i] = pixel()
	}
	s.owner.Album("compare these", photos...)
	holds(t, s.owner.Await(t, "ECHO[compare these").Text, "images=8")
	s.expect(s.owner, "next", "ECHO[next] prior=1")
}

func TestUnusualMessagesAreNeverMetWithSilence(t *testing.T) {
	s := newScene(t, cast{})
	s.expect(s.owner, "big", "big.bin could not be taken", faketelegram.Document("big.bin", "application/zip", make([]byte, 21<<20)))
	s.expect(s.owner, "watch", "ECHO[watch", faketelegram.Video([]byte("film")))
	sent := s.owner.Say("tpyo")
	s.owner.Await(t, "ECHO[tpyo]")
	s.owner.Edit(sent, "typo")
	s.owner.Await(t, "dit")
	equal(t, shown(s.owner, "ECHO[typo]"), 0)
}

func TestAVoiceNoteIsTranscribed(t *testing.T) {
	speech := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !bytes.Contains(body, []byte("sound waves")) {
			http.Error(w, "no audio", http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `{"text": "spoken words"}`)
	}))
	t.Cleanup(speech.Close)
	s := newScene(t, cast{tables: fmt.Sprintf("[proxy.voice.stt]\nurl = %q", speech.URL)})
	s.expect(s.owner, "", "ECHO[spoken words]", faketelegram.Voice([]byte("sound waves")))
	s.expect(s.owner, "", "could not be transcribed", faketelegram.Voice([]byte("static")))
	s.owner.Await(t, "prior=1")
}

func TestRepliesAndFilesReturnToTheirTopic(t *testing.T) {
	s := newScene(t, cast{})
	for _, topic := range []int64{faketelegram.General, 55} {
		person := s.telegram.Topic(groupChat, topic, ownerAccount)
		s.expect(person, "@"+faketelegram.BotName+" IMAGE", "ECHO[IMAGE] prior=0")
		picture, err := person.Next(t.Context())
		if err != nil || picture.File == nil || !bytes.Equal(picture.File.Data, pixel()) {
			t.Errorf("topic %d got %+v, %v", topic, picture, err)
		}
	}
	equal(t, len(s.owner.Shown()), 0)
}

func TestFilesLeftByTheAgentAreSentOnce(t *testing.T) {
	s := newScene(t, cast{alpha: `tools = "full"`})
	s.expect(s.owner, "OUT{report.txt}", "ECHO[")
	if file, err := s.owner.Next(t.Context()); err != nil || file.File == nil || file.File.Name != "report.txt" {
		t.Fatalf("got %+v, %v", file, err)
	}
	s.expect(s.owner, "again", "ECHO[again]")
	s.settle(s.owner)
	equal(t, s.telegram.Calls("sendDocument"), 1)
}

func TestKnownSecretsAreMaskedEverywhere(t *testing.T) {
	s := newScene(t, cast{tables: reciter})
	lacks(t, s.recite("the token is "+faketelegram.Token), faketelegram.Token)
	s.expect(s.owner, "!btw alpha mine is "+faketelegram.Token, "mine is [secret]")
	lacks(t, s.daemon.Stop().Stderr, faketelegram.Token)
	nowhereIn(t, s.home.State(), faketelegram.Token)
}
