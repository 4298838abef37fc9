package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/calciforge/calciforge/internal/testkit/daemon"
	"github.com/calciforge/calciforge/router/commands"
)

// repository returns the text of each file with the suffix, by path.
func repository(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules" || entry.Name() == "testkit") {
			return filepath.SkipDir
		}
		if err == nil && strings.HasSuffix(path, suffix) && !strings.HasSuffix(path, "_test.go") {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

func TestEveryChatCommandIsDocumented(t *testing.T) {
	t.Parallel()
	page := repository(t, ".md")["../docs/chat.md"]
	for _, command := range commands.Table() {
		for _, name := range append(command.Also, command.Name) {
			holds(t, page, "`!"+name)
		}
	}
}

func TestEveryConfigKeyIsDocumented(t *testing.T) {
	t.Parallel()
	documented := map[string]bool{"mcp_servers": true, "model_provider": true} // keys of Codex's own file
	for _, page := range repository(t, ".md") {
		for _, word := range regexp.MustCompile(`\w+`).FindAllString(page, -1) {
			documented[word], documented[strings.TrimSuffix(word, "_file")] = true, true
		}
	}
	for path, source := range repository(t, ".go") {
		for _, tag := range regexp.MustCompile(`toml:"(\w+)"`).FindAllStringSubmatch(source, -1) {
			if !documented[tag[1]] {
				t.Errorf("no page names the key %s of %s", tag[1], path)
			}
		}
	}
}

func TestEveryTOMLBlockInTheDocsLoads(t *testing.T) {
	t.Parallel()
	home := daemon.NewHome(t, "")
	for path, page := range repository(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(page, -1) {
			home.Configure(block[1])
			result := home.Run("", "--validate")
			needsOtherBuild := strings.Contains(result.Stderr, "-tags")
			if result.Status != 0 && !needsOtherBuild || strings.Contains(result.Stderr, "not a known key") {
				t.Errorf("%s:\n%s\n%s", path, block[1], result.Stderr)
			}
		}
	}
}

func TestEveryLinkBetweenPagesLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := repository(t, ".md")
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !anchorsOf(pages[target])[link[2]] {
				t.Errorf("%s links to %s#%s, which is not there", path, link[1], link[2])
			}
		}
	}
}

func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors[strings.ReplaceAll(plain, " ", "-")] = true
	}
	return anchors
}
