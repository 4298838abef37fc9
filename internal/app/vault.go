package app

import (
	"github.com/calciforge/calciforge/internal/secretpage"
	"github.com/calciforge/calciforge/internal/secrets"
)

// vault is the secret store as !secret uses it.
type vault struct {
	*secrets.Resolver
	*secretpage.Pages
}

func (v vault) Names() ([]string, error) { return v.Store.Names() }
