package openclaw

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
)

// maxKeyPart keeps a whole key within OpenClaw's 512 characters.
const maxKeyPart = 96

// Between colons, these words mean something to OpenClaw, such as that a session has a parent.
var keyWords = []string{"channel", "direct", "dm", "group", "thread", "topic"}

// sessionKey is calciforge:<OpenClaw agent>:[group:]<identity>[+<qualifier>...][:<name>]. OpenClaw
// ignores its case, as the config does for identities and the router for names. The memory
// plugin knows a group by the third part, as OpenClaw does in a run that names no chat type.
func (s Settings) sessionKey(turn adapters.Turn) string {
	key := "calciforge:" + s.AgentID + ":"
	if inGroup(turn) {
		key += "group:"
	}
	key += keyPart(turn.Identity)
	if s.SharesAgent {
		key += "+as-" + keyPart(s.ID)
	}
	if inGroup(turn) {
		key += "+in-" + digest(turn.Session.Scope)
	}
	switch {
	case turn.Session.OneOff:
		return key + "+once-" + turn.ID
	case turn.Session.Name != "":
		return key + ":" + turn.Session.Name
	}
	return key
}

func inGroup(turn adapters.Turn) bool { return turn.Session.Scope != "" }

// keyPart escapes, as a URL would, whatever could be taken for the structure of a key.
func keyPart(text string) string {
	isKeyWord := slices.Contains(keyWords, strings.ToLower(text))
	var part strings.Builder
	for i, char := range []byte(text) {
		plain := 'a' <= char|0x20 && char|0x20 <= 'z' || '0' <= char && char <= '9' || strings.IndexByte("._-@", char) >= 0
		if plain && (i > 0 || !isKeyWord) {
			part.WriteByte(char)
		} else {
			fmt.Fprintf(&part, "%%%02x", char)
		}
	}
	if part.Len() > maxKeyPart {
		return "~" + digest(text)
	}
	return part.String()
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// resumable reports false if the session began under another key, as when the config has
// named another OpenClaw agent since.
func resumable(session adapters.Session, handle string) bool {
	return session.NativeID == "" || session.NativeID == handle
}
