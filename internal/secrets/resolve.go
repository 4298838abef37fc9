// Package secrets resolves {{secret:NAME}} references and hides secret values in text.
package secrets

import (
	"errors"
	"fmt"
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
// The zero value is ready to use.
type Resolver struct {
	Masker

	filesMu sync.Mutex
	files   []string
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

// Lookup returns the secret called name.
func (r *Resolver) Lookup(name string) (string, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		return "", fmt.Errorf("the secret %s is not set: export it as an environment variable", name)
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
