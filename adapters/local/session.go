package local

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/internal/config"
)

// OwnerMark is what keeps one identity's and scope's sessions apart from all others, in a
// program that knows sessions only by name. Nobody can type it, since no name holds an @.
func OwnerMark(turn adapters.Turn) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", turn.Identity, turn.Session.Scope))
	return fmt.Sprintf("%x@", sum[:8])
}

// SessionName is the turn's session as such a program should know it. The first operator's
// direct sessions keep their own names, so that sessions made outside chat can be entered,
// unless the name could pass for an option or a parent directory.
func (r *Runtime) SessionName(turn adapters.Turn) string {
	session, identities := turn.Session, r.Host.Config.Identities
	first := slices.IndexFunc(identities, config.Identity.IsOperator)
	switch {
	case session.OneOff:
		return OwnerMark(turn) + "@" + turn.ID
	case identities[first].ID == turn.Identity && session.Scope == "" && strings.IndexAny(session.Name, "-.") != 0:
		return session.Name
	default:
		return OwnerMark(turn) + session.Name
	}
}
