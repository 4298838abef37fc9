package artifacts_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/artifacts"
)

func TestSafeName(t *testing.T) {
	for _, c := range []struct{ name, mediaType, want string }{
		{"report.pdf", "image/png", "report.pdf"},
		{"../../etc/passwd", "", "passwd"},
		{`C:\Users\owner\my notes.txt`, "", "my_notes.txt"},
		{".env", "", "env"},
		{"..", "image/png", "attachment-3.png"},
		{"", "application/octet-stream", "attachment-3"},
		{"photo", "image/jpeg", "photo.jpg"},
		{strings.Repeat("a", 300) + ".png", "", strings.Repeat("a", 124) + ".png"},
	} {
		if got := artifacts.SafeName(c.name, c.mediaType, 3); got != c.want {
			t.Errorf("SafeName(%q, %q) = %q, want %q", c.name, c.mediaType, got, c.want)
		}
	}
}

func TestAnyNameBecomesABareVisibleOne(t *testing.T) {
	bare := regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}$`)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringMatching(`[./\\ a]{0,6}a{0,200}\.b{0,200}`)).Draw(t, "name")
		mediaType := rapid.SampledFrom([]string{"", "image/png", "text/plain", "x/../y"}).Draw(t, "type")
		if got := artifacts.SafeName(name, mediaType, 1); !bare.MatchString(got) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestSafeMIME(t *testing.T) {
	for _, c := range []struct{ mediaType, name, want string }{
		{" Image/PNG ", "", "image/png"},
		{"text/plain; charset=utf-8", "a.png", "text/plain"},
		{"", "PHOTO.JPG", "image/jpeg"},
		{"", "unknown", "application/octet-stream"},
		{"image/png\r\nX-Other: 1", "", "application/octet-stream"},
	} {
		if got := artifacts.SafeMIME(c.mediaType, c.name); got != c.want {
			t.Errorf("SafeMIME(%q, %q) = %q, want %q", c.mediaType, c.name, got, c.want)
		}
	}
}

func TestDescribeShowsNoPath(t *testing.T) {
	got := artifacts.Describe([]artifacts.File{
		{Path: "/state/a.png", Name: "a.png", MIME: "image/png", Size: 3, Caption: "a chart"},
		{Path: "/state/b.txt", Name: "b.txt", MIME: "text/plain"},
	})
	if want := "Attachments:\n- image/png: a.png (3 bytes) - a chart\n- text/plain: b.txt (0 bytes)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
