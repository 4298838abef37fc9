package firstrun

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/internal/config"
)

const tokenFile = "telegram-token"

//go:embed config.toml.tmpl
var layout string

// quote writes text as a TOML string.
func quote(text string) string {
	line, _ := toml.Marshal(map[string]string{"v": text}) // a string cannot fail
	return strings.TrimSpace(strings.TrimPrefix(string(line), "v = "))
}

// write keeps the token in the config home, which no agent may read, wherever the config goes.
func (p *plan) write(path string, dirs config.Dirs, out io.Writer) error {
	if p.TokenFile = filepath.Join(dirs.Home, tokenFile); filepath.Dir(path) == dirs.Home {
		p.TokenFile = tokenFile
	}
	var text bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"quote": quote}).Parse(layout)).Execute(&text, p)
	if err == nil && p.token != "" {
		err = replace(filepath.Join(dirs.Home, tokenFile), []byte(p.token+"\n"), out)
	}
	if err == nil {
		err = replace(path, text.Bytes(), out)
	}
	return err
}

// replace writes a private file, whole or not at all, and keeps a different one that was there.
func replace(path string, content []byte, out io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	switch old, err := os.ReadFile(path); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && !bytes.Equal(old, content):
		kept := fmt.Sprintf("%s.bak.%d", path, time.Now().UnixMilli())
		if err := atomicfile.Write(kept, old, 0o600); err != nil {
			return err
		}
		fmt.Fprintf(out, "Kept the old %s as %s.\n", filepath.Base(path), kept)
	}
	return atomicfile.Write(path, content, 0o600)
}
