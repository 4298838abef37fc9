package matrix

import (
	"context"
	"errors"
	"net/http"

	"github.com/calciforge/calciforge/internal/checkup"
)

// Check implements checkup.Checker. It never syncs, which would use up a daemon's keys.
func (c *channel) Check(ctx context.Context, report *checkup.Report) {
	if !report.Network || !c.token.IsReadable() {
		return
	}
	defer c.http.CloseIdleConnections()
	s, err := c.login(ctx)
	if c.status(err) == http.StatusUnauthorized {
		report.Error("the homeserver refuses the access token", "log in again, and save the new token in the file that access_token_file names")
		return
	} else if err != nil {
		report.Error(c.advise(err).Error(), "set homeserver to the base_url in https://YOUR-DOMAIN/.well-known/matrix/client")
		return
	}
	report.OK("the token is that of " + string(s.api.UserID))
	if lacking, ok := errors.AsType[noCipher](checkCipher(ctx, s)); ok {
		report.Warn("encrypted rooms cannot be used", string(lacking))
	}
	only, err := s.theRoom(ctx)
	if err != nil {
		report.Error(err.Error(), "check the alias, or give the room's id")
	} else if only != "" {
		if r, err := s.look(ctx, only); err == nil && !r.joined {
			report.Warn("the account is not in the room that room_id names", "invite it there, from an account that is an identity's alias")
		}
	}
}
