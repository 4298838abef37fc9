package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/textfile"
)

// scalar is a value type that reads itself, or says what the value should have been.
type scalar interface {
	set(t *Table, key string, value any) (want string)
}

// ID is an account or chat id, which people write with or without quotes.
type ID string

func (id *ID) set(_ *Table, _ string, value any) string {
	switch value := value.(type) {
	case string:
		*id = ID(strings.TrimSpace(value))
	case int64:
		*id = ID(strconv.FormatInt(value, 10))
	default:
		return "text in quotes or a whole number"
	}
	return ""
}

// Path is an absolute path. In the file, ~/ is the home directory, and a relative path
// starts from the config file's own.
type Path string

func (p *Path) set(t *Table, _ string, value any) string {
	text, ok := value.(string)
	if !ok {
		return "a path in quotes"
	}
	if text = ExpandHome(text); text != "" && !filepath.IsAbs(text) {
		text = filepath.Join(filepath.Dir(t.file.Path), text)
	}
	*p = Path(text)
	return ""
}

// ExpandHome replaces a leading ~ with the home directory.
func ExpandHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return filepath.Join(home, path[1:])
}

// Template is text that may hold {{secret:NAME}}, such as a header or a child's variable.
type Template struct {
	text    string
	secrets *secrets.Resolver
}

func (p *Template) set(t *Table, key string, value any) string {
	text, ok := value.(string)
	if !ok {
		return "text in quotes"
	}
	if err := secrets.CheckReferences(text); err != nil {
		t.Errorf(key, "is wrong: %v", err)
	}
	*p = Template{text: text, secrets: t.file.Secrets}
	resolved, _ := p.Resolve() // teaches the masker now; a missing secret fails where it is used
	t.resolved = append(t.resolved, key+"="+resolved)
	return ""
}

// Resolve returns the text with its secrets filled in.
func (p Template) Resolve() (string, error) { return p.secrets.Expand(p.text) }

// Credential is a secret given as its key's value, as {{secret:NAME}}, or in the file that
// the key's _file twin names, which wins.
type Credential struct {
	key    string
	inline Template
	file   Path
}

func (t *Table) credential(key string) Credential {
	credential := Credential{key: key, inline: Template{secrets: t.file.Secrets}}
	t.claimed[key+"_file"] = true
	for name, dst := range map[string]scalar{key: &credential.inline, key + "_file": &credential.file} {
		if value, ok := t.values[name]; ok {
			if want := dst.set(t, name, value); want != "" {
				t.Errorf(name, "must be %s, not %s", want, describe(value))
			}
		}
	}
	if credential.file != "" {
		t.file.Secrets.AddFile(string(credential.file))
	}
	resolved, err := credential.Resolve()
	if t.resolved = append(t.resolved, key+"="+resolved); err != nil {
		t.Warnf(key, "cannot be used yet: %v", err)
	}
	return credential
}

// IsSet reports whether the credential was configured in any form.
func (c Credential) IsSet() bool { return c.file != "" || c.inline.text != "" }

// Resolve returns the secret, or "" if none was configured. It reads the file each time,
// so call it where a missing credential should fail, and not once per request.
func (c Credential) Resolve() (value string, err error) {
	switch {
	case c.file != "":
		value, err = textfile.Read(string(c.file))
	case c.IsSet():
		value, err = c.inline.Resolve()
	default:
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("%s is empty", strings.TrimSpace(c.key+" "+string(c.file)))
	}
	c.inline.secrets.Add(value)
	return value, nil
}

// Tools is what an agent may do during a turn.
type Tools string

// The levels, from the strictest.
const (
	ToolsNone     Tools = "none"      // conversation only
	ToolsReadOnly Tools = "read-only" // may read its workspace, never write
	ToolsAsk      Tools = "ask"       // writes and commands wait for an approval in chat
	ToolsFull     Tools = "full"      // the agent's own workspace-write mode
)

func (l *Tools) set(t *Table, key string, value any) string {
	const levels = `"none", "read-only", "ask" or "full"`
	text, ok := value.(string)
	if !ok {
		return levels
	}
	*l = Tools(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains([]Tools{ToolsNone, ToolsReadOnly, ToolsAsk, ToolsFull}, *l) {
		t.Errorf(key, "must be %s, not %q", levels, text)
	}
	return ""
}
