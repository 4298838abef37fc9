package app

import (
	"fmt"
	"os/exec"
	"strings"
)

// discoverAgents writes the config for a run without a file, and a note on what it holds.
func discoverAgents() (config, note string) {
	var found []string
	for _, program := range []string{"codex", "claude", "kimi"} {
		if _, err := exec.LookPath(program); err == nil {
			found = append(found, program)
			config += fmt.Sprintf("[[agents]]\nid = %q\nkind = %q\npersistent = true\nallow_model_override = true\n", program, program+"-cli")
		}
	}
	config += "[[agents]]\nid = \"echo\"\nkind = \"echo\"\n"
	if len(found) == 0 {
		return config, "No config file, and no codex, claude or kimi on PATH: using echo, a demo that repeats you."
	}
	return config, fmt.Sprintf("No config file. Found on PATH: %s. There is also echo, a demo that needs no login.", strings.Join(found, ", "))
}
