// Package phone reads phone numbers as people write them.
package phone

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/calciforge/calciforge/internal/config"
)

var (
	// A number copied from a contact card holds direction marks, and dashes of any kind.
	decoration    = regexp.MustCompile(`(?i)^\s*tel:|\(0\)|[\s\p{Z}\p{Cf}\p{Pd}()./]`)
	international = regexp.MustCompile(`^(?:(?:\+|00)([1-9]\d{6,14})|([1-9]\d{10,14}))$`)
)

// Normalize returns a number in E.164. The plus may be left out only of a number that is too
// long to be taken for a local one.
func Normalize(typed string) (string, error) {
	match := international.FindStringSubmatch(decoration.ReplaceAllString(typed, ""))
	if match == nil {
		return "", fmt.Errorf(`must be a phone number with its country code, such as "+1 555 555 0001", not %q`, typed)
	}
	return "+" + match[1] + match[2], nil
}

// AllowList narrows who is heard on a channel. The nil list narrows nothing.
type AllowList map[string]bool

// NewAllowList reads the entries of a table's key, each an account or "*".
func NewAllowList(table *config.Table, key string, entries []config.ID, normalize func(string) (string, error)) AllowList {
	if !table.Has(key) {
		return nil
	}
	if len(entries) == 0 {
		table.Warnf(key, "is empty, so nobody is heard: list accounts, or remove it to hear every identity")
	}
	list := AllowList{}
	for _, entry := range entries {
		if strings.TrimSpace(string(entry)) == "*" {
			list["*"] = true
		} else if id, err := normalize(string(entry)); err != nil {
			table.Errorf(key, "%v", err)
		} else {
			list[id] = true
		}
	}
	return list
}

// Allows reports whether an account, in its normal form, may be heard.
func (l AllowList) Allows(id string) bool { return l == nil || l["*"] || l[id] }
