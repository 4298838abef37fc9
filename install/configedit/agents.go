package configedit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
)

const (
	addedMark    = " # added by calciforge install"
	replacedMark = "# before calciforge install: "
	allowedMark  = "# calciforge install allowed "
)

// Setting is a key of an agent, and its value.
type Setting struct {
	Key   string
	Value any // a string, an int64 or a bool
}

func (d *Document) isAdded(index int) bool {
	return strings.HasSuffix(strings.TrimSpace(d.statements[index].text), addedMark)
}

func (d *Document) appendTable(array string, lines ...string) {
	lines = append([]string{"[[" + array + "]]" + addedMark}, lines...)
	if len(d.statements) > 0 {
		lines = append([]string{""}, lines...)
	}
	d.replace(len(d.statements), len(d.statements), lines...)
}

func (d *Document) removeTable(t table) {
	isBlank := func(i int) bool { return i < len(d.statements) && strings.TrimSpace(d.statements[i].text) == "" }
	if t.header > 0 && isBlank(t.header-1) {
		t.header--
	} else if t.header == 0 && isBlank(t.end) {
		t.end++
	}
	d.replace(t.header, t.end)
}

// Text returns the text at one of an agent's keys, or "".
func (d *Document) Text(id, key string) string {
	if t, found := d.find("agents", "id", id); found {
		return d.text(t, key)
	}
	return ""
}

// Installed lists the agents that SetAgent has added or changed.
func (d *Document) Installed() (ids []string) {
	for _, t := range d.tables("agents") {
		for i := t.header; i < t.keysEnd; i++ {
			if d.isAdded(i) {
				ids = append(ids, d.text(t, "id"))
				break
			}
		}
	}
	return ids
}

// SetAgent gives an agent these settings, adding it if it is new.
func (d *Document) SetAgent(id string, settings []Setting) {
	if _, found := d.find("agents", "id", id); !found {
		d.appendTable("agents", assignment("id", id))
	}
	for _, setting := range settings {
		t, _ := d.find("agents", "id", id)
		at, line := d.index(t, setting.Key), assignment(setting.Key, setting.Value)
		if !d.isAdded(t.header) {
			line += addedMark
		}
		switch {
		case at < 0:
			d.replace(t.keysEnd, t.keysEnd, line)
		case d.statements[at].value == setting.Value:
		case d.isAdded(t.header) || d.isAdded(at):
			d.replace(at, at+1, line)
		default:
			var lines []string
			for old := range strings.Lines(d.statements[at].text) {
				lines = append(lines, replacedMark+old)
			}
			d.replace(at, at+1, append(lines, line)...)
		}
	}
}

// Allow lets the first operator reach an agent. Nobody else's route changes.
func (d *Document) Allow(id string) error {
	cfg, err := d.Config()
	if err != nil {
		return fmt.Errorf("an [[agents]] table cannot be added, so write the other agents in that form: %w", err)
	}
	operator := cfg.Identities[slices.IndexFunc(cfg.Identities, config.Identity.IsOperator)]
	at := slices.IndexFunc(cfg.Routes, func(route config.Route) bool { return route.Identity == operator.ID })
	if at < 0 {
		if !operator.TerminalOnly {
			d.appendTable("routing", assignment("identity", operator.ID), assignment("default_agent", id), assignment("allowed_agents", []string{id}))
		}
		return nil
	}
	route := cfg.Routes[at]
	if len(route.AllowedAgents) == 0 || slices.Contains(append(route.AllowedAgents, route.DefaultAgent), cfg.AgentNames()[strings.ToLower(id)]) {
		return nil
	}
	t, found := d.find("routing", "identity", operator.ID)
	if !found {
		return fmt.Errorf("add %q to allowed_agents in the route of %q, which is not a [[routing]] table", id, operator.ID)
	}
	list := d.index(t, "allowed_agents")
	d.replace(list, list+1, allowedMark+id, strings.Replace(d.statements[list].text, "[", fmt.Sprintf("[%q, ", id), 1))
	return nil
}

// RemoveAgent undoes SetAgent and Allow. An agent that the operator wrote stays, as they wrote it.
func (d *Document) RemoveAgent(id string) {
	for _, route := range slices.Backward(d.tables("routing")) {
		d.disallow(route, id)
	}
	t, found := d.find("agents", "id", id)
	if !found {
		return
	}
	if d.isAdded(t.header) {
		d.removeTable(t)
		return
	}
	for i := t.keysEnd - 1; i > t.header; i-- {
		if !d.isAdded(i) {
			continue
		}
		end, old := i+1, ""
		for ; strings.HasPrefix(d.statements[i-1].text, replacedMark); i-- {
			old = strings.TrimPrefix(d.statements[i-1].text, replacedMark) + old
		}
		if d.replace(i, end); old != "" {
			d.replace(i, i, old)
		}
	}
}

func (d *Document) disallow(route table, id string) {
	list := d.index(route, "allowed_agents")
	if list < 0 {
		return
	}
	mark := slices.IndexFunc(d.statements[route.header:list], func(s statement) bool {
		return strings.EqualFold(strings.TrimSpace(s.text), allowedMark+id)
	})
	isOurs := d.isAdded(route.header)
	names, _ := d.statements[list].value.([]any)
	others := slices.DeleteFunc(slices.Clone(names), func(name any) bool { return strings.EqualFold(fmt.Sprint(name), id) })
	switch {
	case mark < 0 && !isOurs || len(others) == len(names):
	case len(others) == 0: // an empty list would allow every agent
		if isOurs {
			d.removeTable(route)
		}
	default:
		name := `"` + regexp.QuoteMeta(id) + `"`
		d.replace(list, list+1, regexp.MustCompile(`(?i)`+name+`\s*, ?|,\s*`+name+`\s*(\])`).ReplaceAllString(d.statements[list].text, "$1"))
		if at := d.index(route, "default_agent"); isOurs && strings.EqualFold(d.text(route, "default_agent"), id) {
			d.replace(at, at+1, assignment("default_agent", others[0]))
		}
		if mark >= 0 {
			d.replace(route.header+mark, route.header+mark+1)
		}
	}
}
