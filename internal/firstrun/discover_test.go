package firstrun

import "testing"

func TestOllamaHostIsReadInEachOfItsForms(t *testing.T) {
	for setting, want := range map[string]string{
		"":                     "http://127.0.0.1:11434",
		"0.0.0.0":              "http://127.0.0.1:11434",
		":9000":                "http://127.0.0.1:9000",
		"::1":                  "http://[::1]:11434",
		`"box.example:9000"`:   "http://box.example:9000",
		"box.example":          "http://box.example:11434",
		"https://box.example/": "https://box.example",
	} {
		if got := ollamaURL(setting); got != want {
			t.Errorf("%q gave %s, want %s", setting, got, want)
		}
	}
}
