package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/internal/shell"
)

func TestAShellReadsQuotedWordsBackUnchanged(t *testing.T) {
	word := rapid.StringOf(rapid.RuneFrom([]rune("'\"\\$`(){}[]*?~!#;&|<> \n\t-=é1")))
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(word, 1, 8).Draw(t, "words")
		output, err := exec.Command("sh", "-c", `printf '%s\0' `+shell.Quote(words...)).Output()
		if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(output) != want {
			t.Fatalf("got %q, %v; want %q", output, err, want)
		}
	})
}
