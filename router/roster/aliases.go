package roster

import (
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/config"
)

// NormalizeAliases rewrites a channel's aliases in the form that its senders are compared in.
// It reports those that can be no account, and those that turn out to be another person's.
func NormalizeAliases(cfg *config.Config, entry config.Channel, channel channels.Channel) {
	normalizer, ok := channel.(channels.Normalizer)
	if !ok {
		return
	}
	holders := map[account]string{}
	for _, identity := range cfg.Identities {
		for i, alias := range identity.Aliases {
			if alias.Channel != entry.ID && alias.Channel != entry.Kind {
				continue
			}
			id, err := normalizer.Normalize(string(alias.ID))
			if err != nil {
				alias.Errorf("id", "%v", err)
				continue
			}
			key := account{alias.Channel, id}
			if holder, taken := holders[key]; taken && holder != identity.ID {
				alias.Errorf("id", "is %s, which already belongs to %q: an account can be only one person's", id, holder)
			}
			holders[key], identity.Aliases[i].ID = identity.ID, config.ID(id)
		}
	}
}
