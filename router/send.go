package router

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

// Send puts a message from a script in the outbox, once for each id, and returns the channel
// that it goes to: where the person last wrote to us directly, or else the first of their
// aliases that can be written to unprompted, or else their next terminal chat.
func (r *Router) Send(ctx context.Context, id, identity, text string, paths []string, configured []Channel) (channel string, err error) {
	person, ok := r.cast().roster.Person(identity)
	if !ok {
		return "", fmt.Errorf("there is no identity %q in [[identities]]", identity)
	}
	files, err := r.storeFiles(ctx, paths)
	if err != nil {
		return "", err
	}
	err = r.store.Do(func(tx *sessions.Tx) {
		to := sessions.Origin{Owner: sessions.Owner{Identity: person.ID}}
		to.Conversation = r.reach(person, tx.Selection(to.Owner).Home, configured)
		if channel = to.Channel; tx.FirstReceipt(channels.Terminal, id) {
			message := r.message(to, text)
			message.Files = files
			r.courier.Post(tx, to.Owner, message)
		}
	})
	return channel, err
}

func (r *Router) reach(person *roster.Person, home sessions.Home, configured []Channel) sessions.Conversation {
	for _, channel := range configured {
		// The account may have been given to someone else since.
		if holder, _ := r.holder(channel, home.Sender); channel.Config.ID == home.Channel && holder == person {
			return home.Conversation
		}
	}
	for _, alias := range person.Aliases {
		for _, channel := range configured {
			if channel.Capabilities().SenderIsChat && (alias.Channel == channel.Config.ID || alias.Channel == channel.Config.Kind) {
				return sessions.Conversation{Channel: channel.Config.ID, Address: channels.Address{Chat: string(alias.ID)}}
			}
		}
	}
	return sessions.Conversation{Channel: channels.Terminal, Address: channels.Address{Chat: person.ID + "/sent"}}
}

func (r *Router) storeFiles(ctx context.Context, paths []string) (files []artifacts.File, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	run, err := r.host.Artifacts.NewRun(ctx, artifacts.TurnLimits)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		content, err := os.Open(path)
		if err != nil {
			return nil, errors.Join(err, run.Discard())
		}
		file, err := run.Add(filepath.Base(path), "", "", content)
		if err = errors.Join(err, content.Close()); err != nil {
			return nil, errors.Join(err, run.Discard())
		}
		files = append(files, file)
	}
	return files, nil
}
