// Package secrets resolves {{secret:NAME}} references and hides secret values in text.
package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	reference = regexp.MustCompile(`\{\{secret:([A-Za-z0-9_-]+)\}\}`)
	// opening also finds mistyped references, which would otherwise be sent as the secret.
	opening = regexp.MustCompile(`(?i)\{\{\s*secrets?\s*:`)
)

// Resolver looks secrets up and remembers their values, so that they can be masked.
// The zero value looks in the environment alone.
type Resolver struct {
	Masker
	Store *Store
	fnox  fnox

	maskedMu sync.Mutex
	masked   fs.FileInfo // the version of the store that the masker knows

	filesMu sync.Mutex
	files   []string
}

// NewResolver also looks in the store of a config home, and then asks fnox.
func NewResolver(home string) *Resolver {
	r := &Resolver{Store: NewStore(home), fnox: fnox{dir: cmp.Or(os.Getenv("CALCIFORGE_FNOX_DIR"), home)}}
	if !strings.HasPrefix(r.Store.keyPath, home+string(os.PathSeparator)) {
		r.AddFile(r.Store.keyPath)
	}
	r.Refresh()
	return r
}

// Refresh teaches the masker what has been stored since it last looked.
func (r *Resolver) Refresh() { _, _ = r.stored() } // a store that cannot be read fails where a secret is needed

func (r *Resolver) stored() (map[string]string, error) {
	if r.Store == nil {
		return nil, nil
	}
	r.maskedMu.Lock()
	defer r.maskedMu.Unlock()
	values, version, err := r.Store.load()
	if version == r.masked {
		return values, err
	}
	r.masked = version
	for name, value := range values {
		if !isSetting(name, value) {
			r.Add(value)
		}
	}
	return values, err
}

// settingWords end the names of the plain settings that an imported .env also holds.
var settingWords = strings.Fields("BUCKET DIR DOMAIN ENV HOST LEVEL MODE MODEL NAME PATH PORT REGION USER VERSION ZONE")

// isSetting picks out values such as "production" and "us-east-1". Masking those would spoil
// ordinary text, so it waits until one is used as a secret.
func isSetting(name, value string) bool {
	lastWord := strings.ToUpper(name[strings.LastIndexAny(name, "_-")+1:])
	return slices.Contains(settingWords, lastWord) && !strings.Contains(value, "@") ||
		len(value) < 20 && !strings.ContainsAny(value, "0123456789")
}

// Set stores values as Store.Set does, and masks them from now on.
func (r *Resolver) Set(values map[string]string, replace bool) error {
	defer r.Refresh()
	return r.Store.Set(values, replace)
}

// AddFile notes a file that holds a secret, so that agents can be kept from it.
func (r *Resolver) AddFile(path string) {
	r.filesMu.Lock()
	defer r.filesMu.Unlock()
	if !slices.Contains(r.files, path) {
		r.files = append(r.files, path)
	}
}

// Files lists the files that hold secrets.
func (r *Resolver) Files() []string {
	r.filesMu.Lock()
	defer r.filesMu.Unlock()
	return slices.Clone(r.files)
}

// Lookup returns the secret with exactly that name: from the environment, the store, or fnox.
func (r *Resolver) Lookup(name string) (string, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		stored, err := r.stored()
		if err != nil {
			return "", fmt.Errorf("looking for the secret %s: %w", name, err)
		}
		if value = stored[name]; value == "" {
			value = r.fnox.get(name)
		}
	}
	if value == "" {
		return "", fmt.Errorf("the secret %s is not set: store it with `calciforge secret set %[1]s`, or export it as an environment variable", name)
	}
	r.Add(value)
	return value, nil
}

// Expand replaces each {{secret:NAME}} in text with its value.
func (r *Resolver) Expand(text string) (string, error) {
	if err := CheckReferences(text); err != nil {
		return "", err
	}
	var errs []error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		value, err := r.Lookup(reference.FindStringSubmatch(match)[1])
		errs = append(errs, err)
		return value
	})
	if err := errors.Join(errs...); err != nil {
		return "", err
	}
	return expanded, nil
}

// CheckReferences refuses nested, unclosed and badly named references.
func CheckReferences(text string) error {
	if len(opening.FindAllStringIndex(text, -1)) != len(reference.FindAllStringIndex(text, -1)) {
		return errors.New("a secret reference is malformed: write {{secret:NAME}}, with letters, digits, _ and - in NAME")
	}
	return nil
}
