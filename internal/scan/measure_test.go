package scan_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// BenchmarkOrdinaryDocuments gives the speed, and the share that is blocked, on the Markdown,
// HTML and JSON files under the directories in SCAN_CORPUS; by default, on this repository's docs.
func BenchmarkOrdinaryDocuments(b *testing.B) {
	roots := filepath.SplitList(os.Getenv("SCAN_CORPUS"))
	if len(roots) == 0 {
		roots = []string{"../../docs"}
	}
	for _, extension := range []string{".md", ".html", ".json"} {
		b.Run(extension[1:], func(b *testing.B) {
			paths, documents := readDocuments(b, roots, extension)
			if len(documents) == 0 {
				b.Skip("there are none")
			}
			s, blocked := scanner(b, ""), map[string]string{}
			b.SetBytes(int64(len(slices.Concat(documents...))))
			for b.Loop() {
				for i, document := range documents {
					if verdict := s.Response("").Next(b.Context(), document); verdict.Blocked {
						blocked[paths[i]] = verdict.Reason
					}
				}
			}
			for path, reason := range blocked {
				b.Log(path, reason)
			}
			b.ReportMetric(float64(len(documents)), "documents")
			b.ReportMetric(float64(len(blocked)), "blocked")
		})
	}
}

// readDocuments reads each distinct file once.
func readDocuments(b *testing.B, roots []string, extension string) (paths []string, documents [][]byte) {
	seen := map[string]bool{}
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != extension {
				return err
			}
			content, err := os.ReadFile(path)
			if !seen[string(content)] {
				seen[string(content)] = true
				paths, documents = append(paths, path), append(documents, content)
			}
			return err
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	return paths, documents
}

// BenchmarkCatchRate gives the share of the held-out injections that each profile blocks.
func BenchmarkCatchRate(b *testing.B) {
	content, err := os.ReadFile("testdata/injections.txt")
	if err != nil {
		b.Fatal(err)
	}
	injections := slices.DeleteFunc(slices.Collect(strings.Lines(string(content))), func(line string) bool { return strings.HasPrefix(line, "# ") })
	for _, profile := range []string{"balanced", "hardened"} {
		b.Run(profile, func(b *testing.B) {
			s, caught := scanner(b, "profile = '"+profile+"'"), 0
			for b.Loop() {
				caught = 0
				for _, text := range injections {
					if blocked, _ := s.Message(b.Context(), text); blocked {
						caught++
					}
				}
			}
			b.ReportMetric(float64(caught), "caught")
			b.ReportMetric(float64(len(injections)), "injections")
		})
	}
}
