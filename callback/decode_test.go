package callback_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/artifacts"
)

var safeName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}$`)

type fataler interface{ Fatalf(string, ...any) }

// checkFiles checks what must hold of any stored attachments.
func (h *hook) checkFiles(t fataler, files []artifacts.File, contents [][]byte) {
	if len(files) != len(contents) {
		t.Fatalf("got %d files, want %d", len(files), len(contents))
	}
	names := map[string]bool{}
	for i, file := range files {
		stored, err := os.ReadFile(file.Path)
		if err != nil || !bytes.Equal(stored, contents[i]) {
			t.Fatalf("file %d has %d bytes that differ from the %d sent: %v", i, len(stored), len(contents[i]), err)
		}
		folded := strings.ToLower(file.Name)
		if !safeName.MatchString(file.Name) || names[folded] || filepath.Base(file.Path) != file.Name || filepath.Dir(filepath.Dir(file.Path)) != h.dir {
			t.Fatalf("%q, at %q, is unsafe or taken", file.Name, file.Path)
		}
		names[folded] = true
	}
}

func TestAnyNamesAndBytesAreStoredSafelyAndWhole(t *testing.T) {
	h := newHook(t)
	awkward := []string{"", ".", "..", ".1", "a.png", "A.PNG", "a-2.png", "../../x", `C:\dir\x`, "/etc/passwd", "x\x00y", `"dataBase64":"`, strings.Repeat("n", 300) + ".png"}
	names := rapid.OneOf(rapid.String(), rapid.SampledFrom(awkward))
	// Sizes around the decoder's chunks, and the ways in which JSON and base64 writers differ.
	sizes := rapid.OneOf(rapid.IntRange(1, 9), rapid.IntRange(49_140, 49_160), rapid.IntRange(1, 200_000))
	spellings := rapid.SampledFrom([]*strings.Replacer{
		strings.NewReplacer(), strings.NewReplacer("/", `\/`), strings.NewReplacer("+", `\u002B`, "=", `\u003d`), strings.NewReplacer("A", `\r\nA`),
	})
	rapid.Check(t, func(t *rapid.T) {
		var attachments []string
		var contents [][]byte
		for _, name := range rapid.SliceOfN(names, 1, 4).Draw(t, "names") {
			size := sizes.Draw(t, "size")
			content := bytes.Repeat(append(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "pattern"), 0xff, 0xfb, 0), size)[:size]
			quoted, _ := json.Marshal(name)
			fields := []string{`"name": ` + string(quoted), `"caption": ` + string(quoted),
				`"dataBase64" : "` + spellings.Draw(t, "spelling").Replace(base64.StdEncoding.EncodeToString(content)) + `"`}
			attachments = append(attachments, "{"+strings.Join(rapid.Permutation(fields).Draw(t, "order"), ",")+"}")
			contents = append(contents, content)
		}
		turn := h.wait("codex", "1")
		if got := h.send("secret", iotest.HalfReader(strings.NewReader(withAttachments("["+strings.Join(attachments, ",")+"]")))); got.Code != http.StatusOK {
			t.Fatalf("got %d %s", got.Code, got.Body)
		}
		h.checkFiles(t, turn.result.Files, contents)
	})
}

// FuzzReply compares the streaming decoder with encoding/json and encoding/base64.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		`{"requestId":"1","message":"a \"dataBase64\": \"\\"}`,
		`{"requestId":"1","error":"failed"}`,
		`{"attachments":[{"name":"../a","dataBase64":"data:image/png;base64,iVBORw0KGgo="}],"requestId":"1"}`,
		`{"requestId":"1","attachments":[{"data\u0042ase64":"YQ=="},{"DATA_BASE64":"Pz8\/\n"}]}`,
		`{"requestId":"1","attachments":[{"dataBase64":"YQ==YQ=="},{"name":"dataBase64","caption":"1"}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		h := newHook(t)
		turn := h.wait("codex", "1")
		status := h.send("secret", iotest.OneByteReader(bytes.NewReader(body))).Code
		if status != http.StatusOK {
			if status >= http.StatusInternalServerError || turn.settled && turn.failure == nil || len(h.storedFiles()) > 0 {
				t.Fatalf("got %d, %+v and the files %q", status, turn, h.storedFiles())
			}
			return
		}
		var want struct {
			Message     string
			Attachments []struct {
				Data  string `json:"dataBase64"`
				Snake string `json:"data_base64"`
			}
		}
		if err := json.Unmarshal(body, &want); err != nil || turn.result.Text != strings.TrimSpace(want.Message) {
			t.Fatalf("took %q for %q: %v", turn.result.Text, want.Message, err)
		}
		var contents [][]byte
		for _, attachment := range want.Attachments {
			text := cmp.Or(attachment.Data, attachment.Snake)
			content, err := base64.StdEncoding.DecodeString(text[strings.IndexByte(text, ',')+1:])
			if err != nil {
				t.Fatalf("took %q: %v", text, err)
			}
			contents = append(contents, content)
		}
		h.checkFiles(t, turn.result.Files, contents)
	})
}
