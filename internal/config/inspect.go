package config

import (
	"maps"
	"slices"
	"strings"
)

// InlineCredentials lists the decoded credentials whose value stands in the file itself.
func (c *Config) InlineCredentials() (found []Problem) {
	for _, table := range c.tables {
		for _, key := range slices.Sorted(maps.Keys(table.values)) {
			if text := table.Text(key); table.claimed[key+"_file"] && text != "" && !strings.Contains(text, "{{secret:") {
				found = append(found, table.problem(key, true, "is written in the config"))
			}
		}
	}
	return found
}

// Text returns the string under key, or "". Unlike Decode, it is safe for concurrent use.
func (t *Table) Text(key string) string {
	text, _ := t.values[key].(string)
	return text
}
