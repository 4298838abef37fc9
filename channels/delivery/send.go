package delivery

import (
	"errors"
	"time"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = time.Minute
)

var errLeft = errors.New("shutting down, or the channel is no longer configured")

// deliver sends a parcel's remaining parts. It reports false if it leaves some for another time.
func (c *Courier) deliver(p parcel) bool {
	line, ok := c.line(p.To.Channel)
	if !ok {
		return false
	}
	replace, stale := c.takeOver(p)
	parts := split(p.Message, line.Can)
	if p.PartsSent >= len(parts) {
		c.record(func(tx *sessions.Tx) { tx.CompleteDelivery(p.Delivery) })
	}
	for p.PartsSent < len(parts) {
		next := parts[p.PartsSent]
		if next.File != nil && replace != "" {
			replace, stale = "", replace
		}
		id, err := c.send(p.Delivery, next, replace)
		if errors.Is(err, errLeft) {
			return false
		} else if err != nil && next.File == nil {
			p.Fault, p.Refused = c.hide(err.Error()), true
			c.record(func(tx *sessions.Tx) { tx.SaveDelivery(p.Delivery) })
			c.tellRefusal(line, p.Message, "part of an answer", err)
			return true
		}
		replace, p.Fault = "", ""
		p.PartsSent++
		c.record(func(tx *sessions.Tx) {
			if err != nil { // one refused file must not keep back the others
				tx.SetAside(p.ID, fileOf(p.Message, next), c.hide(err.Error()))
			} else if id != "" && p.Session != 0 {
				tx.RecordSent(p.To, id, p.Session)
			}
			if p.PartsSent == len(parts) {
				tx.CompleteDelivery(p.Delivery)
			} else {
				tx.SaveDelivery(p.Delivery)
			}
		})
		if err != nil {
			c.tellRefusal(line, fileOf(p.Message, next), "the file "+next.File.Name, err)
		}
	}
	if stale != "" {
		p.preview.remove(stale)
	}
	return true
}

// send tries one part until the service takes it or refuses it for good. With replace, the
// part is an edit of that message.
func (c *Courier) send(delivery sessions.Delivery, next part, replace string) (id string, err error) {
	for backoff := firstBackoff; ; {
		woken := c.nextWake()
		line, ok := c.line(delivery.To.Channel) // a reload may have mended it since the last attempt
		if !ok {
			return "", errLeft
		}
		if editor, ok := line.Channel.(channels.Editor); ok && replace != "" {
			id, err = replace, editor.Edit(c.sending, replace, next.Outgoing)
		} else {
			id, err = line.Send(c.sending, next.Outgoing)
		}
		if err == nil {
			return id, nil
		}
		refusal, ok := errors.AsType[*channels.SendError](err)
		if !ok {
			refusal = &channels.SendError{}
		}
		var retry <-chan time.Time
		switch {
		case refusal.BadMarkup && !next.Plain:
			next.Text, next.Plain = next.plain, true
			continue
		case refusal.Permanent && replace != "":
			replace = ""
			continue
		case refusal.Permanent || refusal.BadMarkup:
			return "", err
		case errors.Is(err, channels.ErrAway):
		case refusal.RetryAfter > 0:
			retry, woken = time.After(refusal.RetryAfter), nil
		default:
			retry, woken = time.After(backoff), nil
			backoff = min(2*backoff, maxBackoff)
		}
		c.noteFault(&delivery, err)
		select {
		case <-retry:
		case <-woken:
		case <-c.patient.Done():
			return "", errLeft
		}
	}
}

func (c *Courier) noteFault(delivery *sessions.Delivery, fault error) {
	reason := c.hide(fault.Error())
	if delivery.Fault == reason || c.patient.Err() != nil {
		return
	}
	if !errors.Is(fault, channels.ErrAway) {
		c.log.Warn("a message is waiting to be sent again", "channel", delivery.To.Channel, "error", fault)
	}
	delivery.Fault = reason
	c.record(func(tx *sessions.Tx) { tx.SaveDelivery(*delivery) })
}

// tellRefusal says that a message stays stored, where !why explains it and !retry sends it again.
func (c *Courier) tellRefusal(line Line, refused sessions.Message, what string, fault error) {
	c.log.Error("the channel refused a message", "channel", refused.To.Channel, "error", fault)
	notice := channels.Outgoing{Address: refused.To.Address, About: refused.About, Plain: true}
	notice.About.Outcome = channels.Failed
	notice.Text = "This chat would not take " + what + ". It is kept: !why gives the reason, and !retry sends it again, here or in another app."
	_, _ = line.Send(c.sending, notice) // whatever refused the message may refuse this too
}

// record stores progress. If that fails, the worst result is a repeat after a restart.
func (c *Courier) record(job func(*sessions.Tx)) {
	if err := c.store.Do(job); err != nil {
		c.log.Error("recording a delivery", "error", err)
	}
}
