package models_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/internal/config"
)

func load(t rapid.TB, text string) (*models.Resolver, error) {
	cfg, err := config.Parse("config.toml", text)
	if err != nil {
		t.Fatal(err)
	}
	resolver := models.Load(cfg)
	_, err = cfg.Problems()
	return resolver, err
}

const nested = `
model_shortcuts = [{ alias = "best", model = "better" }, { alias = "better", model = "outer" }]
cascades = [{ id = "outer", models = [{ model = "sized", context_window = 900 }, { model = "m", context_window = 50 }, { model = "z", context_window = 999 }] }]
dispatchers = [{ id = "sized", models = [{ model = "l", context_window = 990 }, { model = "n", context_window = 50 }, { model = "m", context_window = 50 }] }]
alloys = [
  { id = "turns", strategy = "round_robin", constituents = [{ model = "a", context_window = 10 }, { model = "b", context_window = 20 }] },
  { id = "shares", strategy = "weighted", constituents = [{ model = "a", context_window = 10 }, { model = "b", context_window = 10, weight = 4 }] },
]`

func TestPlans(t *testing.T) {
	resolver, err := load(t, nested)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name   string
		tokens int
		want   string
	}{
		{"best", 50, "m n l z"}, {"best", 51, "l z"}, {"best", 901, "z"}, {"best", 1000, ""}, {"real", 1 << 30, "real"},
		{"turns", 10, "a b"}, {"turns", 11, ""}, {"turns", 10, "b a"}, {"turns", 10, "a b"},
	} {
		if got := strings.Join(resolver.Plan(c.name, c.tokens), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAWeightedAlloyDrawsByWeightAndKeepsTheRest(t *testing.T) {
	resolver, _ := load(t, nested)
	plans := map[string]int{}
	for range 10_000 {
		plans[strings.Join(resolver.Plan("shares", 1), " ")]++
	}
	if len(plans) != 2 || plans["a b"] < 1600 || plans["a b"] > 2400 { // ten standard deviations
		t.Errorf("got %v", plans)
	}
}

func TestAnyGraphEitherPlansOrIsRefusedAsACycle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const selectors = 4 // higher numbers are real models
		edges := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 12), 1, 3), selectors, selectors).Draw(t, "edges")
		var text strings.Builder
		for from, members := range edges {
			fmt.Fprintf(&text, "[[cascades]]\nid = \"m%d\"\n", from)
			for _, to := range members {
				fmt.Fprintf(&text, "[[cascades.models]]\nmodel = \"m%d\"\ncontext_window = 9\n", to)
			}
		}
		var tooDeep func(node, depth int) bool
		tooDeep = func(node, depth int) bool {
			return node < selectors && (depth > selectors || slices.ContainsFunc(edges[node], func(to int) bool { return tooDeep(to, depth+1) }))
		}
		cyclic := slices.ContainsFunc([]int{0, 1, 2, 3}, func(node int) bool { return tooDeep(node, 0) })
		resolver, err := load(t, text.String())
		if (err != nil) != cyclic {
			t.Fatalf("cyclic: %t, error: %v", cyclic, err)
		}
		plan := resolver.Plan("m0", 1)
		distinct := slices.Compact(slices.Sorted(slices.Values(plan)))
		if !cyclic && len(plan) == 0 || len(distinct) != len(plan) || slices.ContainsFunc(plan, resolver.IsSelector) {
			t.Fatalf("plan %v", plan)
		}
	})
}
