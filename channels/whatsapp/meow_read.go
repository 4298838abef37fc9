//go:build whatsapp

package whatsapp

import (
	"cmp"
	"context"
	"math"
	"strings"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"

	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/internal/remote"
)

var prefixes = map[string]string{types.DefaultUserServer: "+", types.HiddenUserServer: "lid:", types.GroupServer: "group:"}

// accountOf returns "" for a status update, a newsletter and the like.
func accountOf(jid types.JID) string {
	if prefix, ok := prefixes[jid.Server]; ok {
		return prefix + jid.User
	}
	return ""
}

func jidOf(account string) types.JID {
	for server, prefix := range prefixes {
		if user, ok := strings.CutPrefix(account, prefix); ok {
			return types.NewJID(user, server)
		}
	}
	return types.EmptyJID
}

func isUs(device *store.Device, jid types.JID) bool {
	account := accountOf(jid)
	return account != "" && (account == accountOf(device.GetJID()) || account == accountOf(device.GetLID()))
}

// translate reads a Message or an UndecryptableMessage, and reports whether a person wrote it.
func translate(ctx context.Context, device *store.Device, news any) (m message, ok bool) {
	var info types.MessageInfo
	switch news := news.(type) {
	case *events.Message:
		info = news.Info
		m, ok = readContent(device, news.Message)
	case *events.UndecryptableMessage:
		info, m.kind, ok = news.Info, undecrypted, news.DecryptFailMode != events.DecryptFailHide
		if news.UnavailableType == events.UnavailableTypeViewOnce { // shown only on the phone
			m.kind = unsupported
		}
	}
	m.id, m.fromUs, m.toSelf = info.ID, info.IsFromMe, info.IsFromMe && isUs(device, info.Chat)
	if info.Chat.Server == types.GroupServer {
		m.group = accountOf(info.Chat)
	}
	if info.SenderAlt.IsEmpty() {
		info.SenderAlt, _ = device.GetAltJID(ctx, info.Sender) // without it, the one id must do
	}
	if info.IsFromMe {
		info.Sender, info.SenderAlt = device.GetJID(), device.GetLID()
	}
	for _, jid := range []types.JID{info.Sender, info.SenderAlt} {
		switch jid.Server {
		case types.DefaultUserServer:
			m.number = accountOf(jid)
		case types.HiddenUserServer:
			m.lid = accountOf(jid)
		}
	}
	return m, ok && accountOf(info.Chat) != "" && m.number+m.lid != ""
}

type media interface {
	whatsmeow.DownloadableMessage
	GetMimetype() string
	GetFileLength() uint64
	GetContextInfo() *waE2E.ContextInfo
}

// fileRef is all that a download needs. Its key opens this one file and nothing else.
type fileRef struct {
	Path                  string
	Key, Hash, SealedHash []byte
	Type                  whatsmeow.MediaType
}

func mediaOf(content *waE2E.Message) media {
	switch {
	case content.GetImageMessage() != nil:
		return content.ImageMessage
	case content.GetDocumentMessage() != nil:
		return content.DocumentMessage
	case content.GetAudioMessage() != nil:
		return content.AudioMessage
	case content.GetVideoMessage() != nil:
		return content.VideoMessage
	case content.GetPtvMessage() != nil:
		return content.PtvMessage
	}
	return nil
}

func textOf(content *waE2E.Message) string {
	return cmp.Or(content.GetConversation(), content.GetExtendedTextMessage().GetText(), content.GetImageMessage().GetCaption(),
		content.GetDocumentMessage().GetCaption(), content.GetVideoMessage().GetCaption())
}

func isUnsupported(content *waE2E.Message) bool {
	return content.GetStickerMessage() != nil || content.GetLocationMessage() != nil || content.GetLiveLocationMessage() != nil ||
		content.GetContactMessage() != nil || content.GetContactsArrayMessage() != nil || content.GetEventMessage() != nil ||
		cmp.Or(content.GetPollCreationMessage(), content.GetPollCreationMessageV2(), content.GetPollCreationMessageV3()) != nil
}

func readContent(device *store.Device, content *waE2E.Message) (m message, ok bool) {
	if edited := content.GetProtocolMessage().GetEditedMessage(); edited != nil {
		content, m.kind = edited, edit
	} else if content.GetSecretEncryptedMessage().GetSecretEncType() == waE2E.SecretEncryptedMessage_MESSAGE_EDIT {
		m.kind = edit
	} else if isUnsupported(content) {
		m.kind = unsupported
	}
	about := content.GetExtendedTextMessage().GetContextInfo()
	if file := mediaOf(content); file != nil {
		ref := fileRef{file.GetDirectPath(), file.GetMediaKey(), file.GetFileSHA256(), file.GetFileEncSHA256(), whatsmeow.GetMediaType(file)}
		about, m.file = file.GetContextInfo(), &channels.RemoteFile{
			Ref: string(remote.Encode(ref)), Name: content.GetDocumentMessage().GetFileName(), MIME: file.GetMimetype(),
			Size: int64(min(file.GetFileLength(), math.MaxInt64)), Voice: content.GetAudioMessage().GetPTT(),
		}
	}
	m.text, m.quoteID, m.quote = textOf(content), about.GetStanzaID(), textOf(about.GetQuotedMessage())
	for _, mentioned := range about.GetMentionedJID() {
		if jid, err := types.ParseJID(mentioned); err == nil && isUs(device, jid) {
			m.ourNames = append(m.ourNames, "@"+jid.User)
		}
	}
	return m, m.kind != spoken || m.text != "" || m.file != nil
}
