package router

import (
	"context"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/internal/pause"
	"github.com/calciforge/calciforge/router/commands"
	"github.com/calciforge/calciforge/router/roster"
	"github.com/calciforge/calciforge/sessions"
)

const maxRestartDelay = time.Minute

// inbox is the router as one channel sees it.
type inbox struct {
	router  *Router
	channel Channel
	can     channels.Capabilities

	cancel    context.CancelFunc // nil while it is not listening
	listening sync.WaitGroup
}

var _ channels.Inbox = (*inbox)(nil)

func (in *inbox) start() {
	if in.cancel != nil {
		return
	}
	in.Health(nil)
	var ctx context.Context
	ctx, in.cancel = context.WithCancel(context.Background())
	in.listening.Go(func() { in.listen(ctx) })
}

func (in *inbox) stop() {
	if in.cancel == nil {
		return
	}
	in.cancel()
	in.listening.Wait()
	in.cancel = nil
	in.router.mu.Lock()
	defer in.router.mu.Unlock()
	delete(in.router.channelFaults, in.channel.Config.ID)
}

// listen runs the channel until ctx ends. Its failure never stops another.
func (in *inbox) listen(ctx context.Context) {
	for delay := time.Second; ; delay = min(2*delay, maxRestartDelay) {
		err := in.channel.Run(ctx, in)
		if ctx.Err() != nil {
			return
		}
		in.Health(err)
		if !pause.For(ctx, delay) {
			return
		}
	}
}

func (in *inbox) Receive(_ context.Context, position string, messages ...channels.Incoming) error {
	r := in.router
	r.secrets.Refresh()
	var requests []commands.Request
	for _, message := range messages {
		person, known := in.person(message.Sender)
		if !known && message.SenderAlias != "" {
			message.Sender, message.SenderAlias = message.SenderAlias, message.Sender
			person, known = in.person(message.Sender)
		}
		if !known {
			r.log.Info("ignored a stranger; to let them in, add this channel and id to an identity's aliases",
				"channel", in.channel.Config.ID, "id", strings.TrimSuffix(message.Sender+" or "+message.SenderAlias, " or "))
			continue
		}
		if commands.IsSecretCommand("!" + strings.TrimLeft(message.Quote, " !/")) { // a quote keeps the service's own prefix
			message.Quote = ""
		}
		if message.Quote = r.clean(message.Quote); !commands.IsSecretCommand(message.Text) {
			message.Text = r.clean(message.Text)
		}
		requests = append(requests, commands.Request{
			Router: r, Person: person, From: in.origin(person, message), Message: message, MaySetSecrets: in.channel.Config.AllowChatSecretSet,
			Draft: sessions.Turn{Request: sessions.Request{Scan: in.channel.Config.ScanMessages, Script: message.Target.Script}},
		})
	}
	return r.store.Do(func(tx *sessions.Tx) {
		for _, request := range requests {
			if request.Tx = tx; tx.FirstReceipt(request.From.Channel, request.From.Source) {
				r.accept(&request, in.can)
			}
		}
		if position != "" {
			tx.SetPosition(in.channel.Config.ID, position)
		}
	})
}

// clean makes text fit to be stored and shown.
func (r *Router) clean(text string) string {
	return r.secrets.Hide(strings.ToValidUTF8(text, "\uFFFD"))
}

func (in *inbox) origin(person *roster.Person, message channels.Incoming) sessions.Origin {
	origin := sessions.Origin{
		Owner:        sessions.Owner{Identity: person.ID},
		Conversation: sessions.Conversation{Channel: in.channel.Config.ID, Address: message.Address},
		Source:       message.ID,
	}
	if message.Group {
		origin.Scope = url.PathEscape(origin.Channel) + "/" + url.PathEscape(origin.Chat) + "/" + url.PathEscape(origin.Thread)
	}
	return origin
}

// holder finds whose account a sender is, however its id is written.
func (r *Router) holder(channel Channel, sender string) (*roster.Person, bool) {
	if normalizer, ok := channel.Channel.(channels.Normalizer); ok {
		var err error
		if sender, err = normalizer.Normalize(sender); err != nil {
			return nil, false
		}
	}
	return r.cast().roster.Holder(channel.Config, sender)
}

func (in *inbox) person(sender string) (*roster.Person, bool) {
	person, known := in.router.holder(in.channel, sender)
	if !known && in.can.TrustedSenders {
		person, known = in.router.cast().roster.Person(sender)
	}
	return person, known && (!person.TerminalOnly || in.channel.Config.Kind == channels.Terminal)
}

func (in *inbox) Identify(sender string) (string, bool) {
	if person, known := in.person(sender); known {
		return person.ID, true
	}
	return "", false
}

func (in *inbox) Position(context.Context) (position string, err error) {
	err = in.router.store.Do(func(tx *sessions.Tx) { position = tx.Position(in.channel.Config.ID) })
	return position, err
}

func (in *inbox) Health(fault error) {
	r, name := in.router, in.channel.Config.ID
	r.mu.Lock()
	previous := r.channelFaults[name]
	r.channelFaults[name] = fault
	r.mu.Unlock()
	switch {
	case fault != nil && (previous == nil || previous.Error() != fault.Error()):
		r.log.Error("a channel has a fault, and keeps trying", "channel", name, "error", fault)
	case fault == nil && previous != nil:
		r.log.Info("a channel works again", "channel", name)
	}
}

func (in *inbox) Wake() { in.router.courier.Wake() }

func (in *inbox) Commands() []channels.Command { return commands.Menu() }
