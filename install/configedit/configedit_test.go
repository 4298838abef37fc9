package configedit_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/install/configedit"
)

var pieces = []string{
	"# A note with [[agents]] in it.\n",
	"\n",
	"[[agents]] # mine\n  id = 'one'\n  kind = 'cli'\n  endpoint = \"\"\"\nold\"\"\" # why\n\n  [agents.env]\n  endpoint = 'not this'\n",
	"[[ agents ]]\nid = \"other\"\nkind = \"cli\"\nenv.A = 'b'\nargs = [\n  # none\n  '''\n[[agents]]\nid = \"two\"\n''',\n]\n",
	"[limits]\ntranscript_days = 3\n",
}

var routes = []string{
	"",
	"[[identities]]\nid = 'owner'\n",
	"[[identities]]\nid = 'owner'\n[[agents]]\nid = 'a'\nkind = 'cli'\n[[routing]]\nidentity = 'owner'\ndefault_agent = 'a'\nallowed_agents = [\n 'a', # [x]\n]\n",
	"[[identities]]\nid = 'guest'\n[[agents]]\nid = 'a'\nkind = 'cli'\n[[routing]]\nidentity = 'guest'\ndefault_agent = 'a'\nallowed_agents = ['a']\n",
}

func TestEditsTakeEffectOnceAndComeOutByteForByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfDistinct(rapid.SampledFrom(pieces), rapid.ID).Draw(t, "pieces")
		text := strings.Join(chosen, "") + rapid.SampledFrom(routes).Draw(t, "routes")
		if rapid.Bool().Draw(t, "unterminated") {
			text = strings.TrimRight(text, "\n")
		}
		if rapid.Bool().Draw(t, "from Windows") {
			text = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		}
		endpoint := rapid.StringN(1, 20, -1).Draw(t, "endpoint")
		edit := func(text string, change func(*configedit.Document)) string {
			doc, err := configedit.Parse("/config.toml", text)
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			change(doc)
			return doc.String()
		}
		add := func(doc *configedit.Document) {
			for _, id := range []string{"one", "two"} {
				doc.SetAgent(id, []configedit.Setting{{Key: "kind", Value: "cli"}, {Key: "endpoint", Value: endpoint}, {Key: "timeout_ms", Value: int64(5)}})
				if err := doc.Allow(id); err != nil {
					t.Fatal(err)
				}
			}
		}
		installed := edit(text, add)
		edit(installed, func(doc *configedit.Document) {
			cfg, _ := doc.Config()
			if _, err := cfg.Problems(); err != nil || doc.Text("one", "endpoint") != endpoint || !slices.Equal(doc.Installed(), []string{"one", "two"}) {
				t.Fatalf("%v\n%s", err, installed)
			}
			for _, route := range cfg.Routes {
				if slices.Contains(route.AllowedAgents, "two") != (route.Identity == "owner") {
					t.Fatalf("only the owner may gain the agent:\n%s", installed)
				}
			}
		})
		if again := edit(installed, add); again != installed {
			t.Fatalf("a second edit gave:\n%s", again)
		}
		removed := installed
		for _, id := range rapid.Permutation([]string{"one", "two"}).Draw(t, "order") {
			removed = edit(removed, func(doc *configedit.Document) { doc.RemoveAgent(id) })
		}
		if removed != text {
			t.Fatalf("got %q\nwant %q\nby way of %q", removed, text, installed)
		}
	})
}
