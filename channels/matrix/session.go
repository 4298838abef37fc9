package matrix

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/recent"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

const (
	callTimeout     = time.Minute
	transferTimeout = 5 * time.Minute
)

// cipher is this device's end-to-end encryption.
type cipher interface {
	// absorb stores the keys that a sync has brought.
	absorb(ctx context.Context, batch *mautrix.RespSync) error
	decrypt(ctx context.Context, sealed *event.Event) (*event.Event, error)
	encrypt(ctx context.Context, in *room, content any) (any, error)
	close()
}

// noCipher says why this device cannot encrypt, in words fit for a room.
type noCipher string

func (e noCipher) Error() string { return string(e) }

// session is a login in use, shared by Run and by any call that overlaps it.
type session struct {
	*channel
	api      *mautrix.Client
	transfer *http.Client // patient, and follows a homeserver's redirect to its media store
	cipher   cipher       // nil if there is none, and then lacking says why
	lacking  noCipher
	rooms    *recent.Map[*room]
	users    int

	finding sync.Mutex // so that two messages do not each make a direct room
	directs map[id.UserID]id.RoomID
}

// login asks whose the token is. It changes nothing, here or on the homeserver.
func (c *channel) login(ctx context.Context) (*session, error) {
	token, err := c.token.Get()
	if err != nil {
		return nil, err
	}
	api, err := mautrix.NewClient(c.homeserver, "", token)
	if err != nil {
		return nil, err
	}
	api.Client = &http.Client{Transport: c.http.Transport, CheckRedirect: c.http.CheckRedirect, Timeout: callTimeout}
	me, err := api.Whoami(ctx)
	if err != nil {
		return nil, err
	}
	api.UserID, api.DeviceID = me.UserID, me.DeviceID
	return &session{
		channel: c, api: api, transfer: &http.Client{Transport: c.http.Transport, CheckRedirect: withoutToken, Timeout: transferTimeout},
		rooms: recent.New[*room](), directs: map[id.UserID]id.RoomID{},
	}, nil
}

// withoutToken keeps the token for the homeserver. net/http would give it to a subdomain too.
func withoutToken(next *http.Request, before []*http.Request) error {
	const maxRedirects = 10
	if len(before) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	if home := before[0].URL; next.URL.Scheme != home.Scheme || next.URL.Host != home.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// use runs job with the session, which is open only for as long as someone uses it.
func (c *channel) use(ctx context.Context, job func(*session) error) error {
	s, err := c.enter(ctx)
	if err != nil {
		return c.advise(err)
	}
	defer func() {
		c.opening <- struct{}{}
		defer func() { <-c.opening }()
		if s.users--; s.users > 0 {
			return
		}
		if c.shared = nil; s.cipher != nil {
			s.cipher.close()
		}
	}()
	return c.advise(job(s))
}

func (c *channel) enter(ctx context.Context) (*session, error) {
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.shared == nil {
		s, err := c.login(ctx)
		if err == nil {
			s.cipher, err = openCipher(ctx, s)
		}
		if lacking, ok := errors.AsType[noCipher](err); ok {
			s.lacking = lacking
		} else if err != nil {
			return nil, unproven{err}
		}
		c.shared = s
	}
	c.shared.users++
	return c.shared, nil
}

// unproven is a failure to log in, which says nothing against the message at hand.
type unproven struct{ error }

func (e unproven) Unwrap() error { return e.error }

// advise turns mautrix's errors into ones that say what to do next.
func (c *channel) advise(err error) error {
	failure, ok := errors.AsType[mautrix.HTTPError](err)
	if !ok {
		return err
	}
	if failure.Response == nil || failure.Response.StatusCode/100 == 2 {
		if named, ok := errors.AsType[*url.Error](err); ok {
			err = named.Err // the URL differs each time, and would make each failure a new fault
		}
		return fmt.Errorf("calling the homeserver: %w", err)
	}
	reason, waitMS := "", 0.0
	if answer := failure.RespError; answer != nil {
		reason = strings.TrimSpace(answer.ErrCode + " " + answer.Err)
		waitMS, _ = answer.ExtraData["retry_after_ms"].(float64)
	}
	status := failure.Response.StatusCode
	advice := remote.Response{Status: status, Header: failure.Response.Header}.Refuse("the homeserver", reason)
	advice.RetryAfter = max(advice.RetryAfter, time.Duration(waitMS)*time.Millisecond)
	if _, ok := errors.AsType[unproven](err); ok {
		advice.Permanent = false
	}
	if status == http.StatusUnauthorized {
		return c.token.Refused(advice)
	}
	return advice
}

// isFinal reports whether the homeserver has refused something that it would refuse again.
func (c *channel) isFinal(err error) bool {
	advice, ok := errors.AsType[*channels.SendError](c.advise(err))
	return ok && advice.Permanent
}

func (c *channel) status(err error) int { return remote.RefusalIn(c.advise(err)).Status }

// theRoom returns the room that room_id names, or "" if it is not set.
func (s *session) theRoom(ctx context.Context) (id.RoomID, error) {
	if !strings.HasPrefix(s.onlyRoom, "#") {
		return id.RoomID(s.onlyRoom), nil
	}
	found, err := s.api.ResolveAlias(ctx, id.RoomAlias(s.onlyRoom))
	if err != nil {
		return "", fmt.Errorf("looking up room_id: %w", s.advise(err))
	}
	return found.RoomID, nil
}
