// Package callers says who is calling the gateway, which models they may use, and how much.
package callers

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/listen"
)

// Anonymous is whoever calls with the [proxy] key, or with none where none is needed.
const Anonymous = "anonymous"

type proxyTable struct {
	*config.Table
	Key     config.Credential `toml:"api_key"`        // the key of callers that are not listed
	Policy  string            `toml:"default_policy"` // only "allow_all", the default, gives them models
	Callers []callerTable     `toml:"agents"`
}

func (t *proxyTable) Defaults() { t.Policy = "allow_all" }

type callerTable struct {
	*config.Table
	ID      string            `toml:"id"`             // names the caller in usage and metrics
	Name    string            `toml:"name"`           // for whoever reads the file
	Key     config.Credential `toml:"api_key"`        // what identifies the caller
	Allowed []models.Pattern  `toml:"allowed_models"` // default all
	Blocked []models.Pattern  `toml:"blocked_models"` // wins over allowed_models
	RPM     int               `toml:"rate_limit_rpm"` // requests a minute; default no limit
	TPM     int               `toml:"rate_limit_tpm"` // tokens a minute; default no limit
}

// Caller is a client of the gateway.
type Caller struct {
	ID string
	// Overseer may see every caller's figures.
	Overseer bool

	token            listen.Token
	allowed, blocked []models.Pattern
	requests, tokens *bucket // nil sets no limit
}

// Directory holds the callers.
type Directory struct {
	keyed     []*Caller
	anonymous *Caller // nil once any key is configured
}

// Load reads the callers from the [proxy] table. One whose key cannot be read is locked out.
func Load(proxy *config.Table) *Directory {
	var t proxyTable
	proxy.Decode(&t)
	anonymous := &Caller{ID: Anonymous, Overseer: true}
	switch t.Policy {
	case "allow_all":
	case "deny_all", "allow_configured":
		anonymous.blocked = []models.Pattern{"*"}
	default:
		t.Errorf("default_policy", `must be "allow_all", "allow_configured" or "deny_all", not %q`, t.Policy)
	}
	d := &Directory{}
	if t.Has("api_key") && !t.Key.IsSet() {
		t.Errorf("api_key", "is empty: give it a value, or remove it to serve this machine without a key")
	}
	if !t.Key.IsSet() && len(t.Callers) == 0 {
		d.anonymous = anonymous
	}
	d.add(t.Table, anonymous, t.Key)
	ids := map[string]bool{Anonymous: true}
	for _, c := range t.Callers {
		if c.validate(); ids[c.ID] {
			c.Errorf("id", "%q is taken: give each caller its own", c.ID)
		}
		ids[c.ID] = true
		d.add(c.Table, &Caller{
			ID: c.ID, Overseer: !t.Key.IsSet(), allowed: c.Allowed, blocked: c.Blocked,
			requests: newBucket(c.RPM), tokens: newBucket(c.TPM),
		}, c.Key)
	}
	return d
}

func (c callerTable) validate() {
	c.Require("id")
	if !c.Key.IsSet() {
		c.Errorf("api_key", "is required, since a caller is known by its key and never by a header: add api_key or api_key_file")
	}
	models.CheckPatterns(c.Table, "allowed_models", c.Allowed...)
	models.CheckPatterns(c.Table, "blocked_models", c.Blocked...)
	for key, limit := range map[string]int{"rate_limit_rpm": c.RPM, "rate_limit_tpm": c.TPM} {
		if limit < 0 {
			c.Errorf(key, "must be a positive number, or 0 for no limit")
		}
	}
}

func (d *Directory) add(table *config.Table, caller *Caller, credential config.Credential) {
	key, _ := credential.Resolve() // decoding has warned of the error
	if key == "" {
		return
	}
	caller.token = listen.NewToken(key)
	if slices.ContainsFunc(d.keyed, func(other *Caller) bool { return other.token == caller.token }) {
		table.Errorf("api_key", "is also another caller's key, or the [proxy] key: give each its own")
	}
	d.keyed = append(d.keyed, caller)
}

// Only is a directory of one caller, who may use every model.
func Only(id, key string) *Directory {
	return &Directory{keyed: []*Caller{{ID: id, token: listen.NewToken(key)}}}
}

// Keyed reports whether requests need a key.
func (d *Directory) Keyed() bool { return d.anonymous == nil }

// LockedOut reports whether requests need a key, and none could be read.
func (d *Directory) LockedOut() bool { return d.Keyed() && len(d.keyed) == 0 }

// Identify finds the caller by the key in either header that clients use for one.
func (d *Directory) Identify(r *http.Request) (*Caller, *wire.Error) {
	if !d.Keyed() {
		if err := listen.CheckLocal(r); err != nil {
			return nil, wire.Errorf(http.StatusForbidden, "forbidden", "%v", err)
		}
		return d.anonymous, nil
	}
	if caller := cmp.Or(d.holder(listen.Bearer(r)), d.holder(r.Header.Get("X-Api-Key"))); caller != nil {
		return caller, nil
	}
	return nil, wire.Errorf(http.StatusUnauthorized, "unauthorized", "the key is missing or wrong: send it as Authorization: Bearer KEY, or as x-api-key")
}

func (d *Directory) holder(key string) (found *Caller) {
	if key == "" {
		return nil
	}
	token := listen.NewToken(key)
	for _, caller := range d.keyed {
		if caller.token.Equal(token) {
			found = caller
		}
	}
	return found
}

// Restricted reports whether there is any model that the caller may not use.
func (c *Caller) Restricted() bool { return len(c.allowed)+len(c.blocked) > 0 }

// May checks everything that name can lead to. Allowing a selector allows its members through
// it, and a block on any of them denies it.
func (c *Caller) May(resolver *models.Resolver, name string) *wire.Error {
	if !c.Restricted() {
		return nil
	}
	denied := ""
	resolver.Walk(name, func(member string, _ bool) bool {
		if models.MatchesAny(c.blocked, member) {
			denied = cmp.Or(denied, member)
		}
		return true
	})
	resolver.Walk(name, func(member string, isReal bool) bool {
		covered := len(c.allowed) == 0 || models.MatchesAny(c.allowed, member)
		if !covered && isReal {
			denied = cmp.Or(denied, member)
		}
		return !covered
	})
	if denied == "" {
		return nil
	}
	refusal := wire.Errorf(http.StatusForbidden, "model_access_denied", "the caller %q may not use %q", c.ID, name).About("model")
	if denied != name {
		refusal.Message += `, which leads to "` + denied + `"`
	}
	return refusal
}
