package fakechat

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func discordError(status, code int, message string) (int, any) {
	return status, Object{"code": code, "message": message}
}

func (d *Discord) routes() {
	api := func(pattern string, handler func(*http.Request) (int, any)) {
		d.handle(strings.Replace(pattern, " ", " /api", 1), func(_ http.ResponseWriter, r *http.Request) (int, any) {
			if !strings.HasPrefix(r.UserAgent(), "DiscordBot (") {
				return http.StatusForbidden, []byte("error code: 1010")
			} else if r.Header.Get("Authorization") != "Bot "+DiscordToken {
				return discordError(http.StatusUnauthorized, 0, "401: Unauthorized")
			}
			return handler(r)
		})
	}
	api("GET /applications/@me", func(*http.Request) (int, any) { return http.StatusOK, Object{"name": "Calciforge", "flags": 0} })
	api("GET /gateway/bot", func(*http.Request) (int, any) {
		return http.StatusOK, Object{"url": d.socketURL("/gateway/new"), "session_start_limit": Object{"remaining": d.Logins, "reset_after": 14400000}}
	})
	api("POST /channels/{chat}/typing", func(*http.Request) (int, any) { return http.StatusNoContent, nil })
	api("POST /users/@me/channels", func(r *http.Request) (int, any) {
		var asked Object
		if _ = json.NewDecoder(r.Body).Decode(&asked); asked["recipient_id"] != DiscordOwner {
			return discordError(http.StatusBadRequest, 50033, "Invalid Recipient(s)")
		}
		return http.StatusOK, Object{"id": DiscordDM, "type": 1}
	})
	api("POST /channels/{chat}/messages", d.create)
	api("PATCH /channels/{chat}/messages/{id}", d.change)
	api("DELETE /channels/{chat}/messages/{id}", d.change)
	api("GET /channels/{chat}/messages", d.list)
	api("GET /channels/{chat}/messages/{id}", func(r *http.Request) (int, any) {
		if i := slices.IndexFunc(d.history, func(m Object) bool { return m["id"] == r.PathValue("id") }); i >= 0 {
			return http.StatusOK, []byte(strings.ReplaceAll(encode(d.history[i]), "?ex=0", "?ex=1"))
		}
		return discordError(http.StatusNotFound, 10008, "Unknown Message")
	})
	api("POST /interactions/{id}/{token}/callback", func(r *http.Request) (int, any) {
		if answered, ok := d.taps[r.PathValue("token")]; !ok || answered {
			return discordError(http.StatusNotFound, 10062, "Unknown interaction")
		}
		d.taps[r.PathValue("token")] = true
		return http.StatusNoContent, nil
	})
	d.handle("GET /cdn/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		if r.FormValue("ex") != "1" {
			return http.StatusNotFound, []byte("This content is no longer available.")
		}
		return http.StatusOK, d.files[r.PathValue("id")]
	})
}

// list gives the messages that follow an id, newest first and without their server's id.
func (d *Discord) list(r *http.Request) (int, any) {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	after, err := strconv.ParseUint(r.FormValue("after"), 10, 64)
	if limit < 1 || limit > 100 || err != nil {
		return discordError(http.StatusBadRequest, 50035, "Invalid Form Body")
	}
	page := []Object{}
	for _, m := range d.history {
		if id, _ := strconv.ParseUint(m["id"].(string), 10, 64); id > after && m["channel_id"] == r.PathValue("chat") && len(page) < limit {
			page = append(page, with(m, Object{"guild_id": nil}))
		}
	}
	slices.Reverse(page)
	return http.StatusOK, page
}

func (d *Discord) create(r *http.Request) (int, any) {
	if r.PathValue("chat") == DiscordOwner {
		return discordError(http.StatusNotFound, 10003, "Unknown Channel")
	}
	switch d.nextFault() {
	case RateLimited:
		return http.StatusTooManyRequests, Object{"message": "You are being rate limited.", "retry_after": 1.0, "global": false}
	case Unavailable:
		return http.StatusBadGateway, gatewayPage
	case Blocked:
		return discordError(http.StatusForbidden, 50007, "Cannot send messages to this user")
	}
	m := &Message{Chat: r.PathValue("chat")}
	payload := []byte(r.FormValue("payload_json"))
	if file, header, err := r.FormFile("files[0]"); err == nil {
		defer file.Close()
		if m.File, _ = io.ReadAll(file); len(m.File) > 10<<20 {
			return discordError(http.StatusRequestEntityTooLarge, 40005, "Request entity too large")
		}
		m.FileName = header.Filename
	} else {
		payload, _ = io.ReadAll(r.Body)
	}
	if !fillDiscord(m, payload) {
		return discordError(http.StatusBadRequest, 50035, "Invalid Form Body")
	}
	m.ID, _ = d.post(Object{"channel_id": m.Chat, "content": m.Raw, "author": Object{"id": DiscordBot, "bot": true}})["id"].(string)
	d.messages = append(d.messages, m)
	return http.StatusOK, Object{"id": m.ID}
}

func (d *Discord) change(r *http.Request) (int, any) {
	i := d.find(r.PathValue("id"))
	if i < 0 {
		return discordError(http.StatusNotFound, 10008, "Unknown Message")
	} else if r.Method == http.MethodDelete {
		d.messages = slices.Delete(d.messages, i, i+1)
		return http.StatusNoContent, nil
	}
	if payload, _ := io.ReadAll(r.Body); !fillDiscord(d.messages[i], payload) {
		return discordError(http.StatusBadRequest, 50035, "Invalid Form Body")
	}
	return http.StatusOK, Object{"id": d.messages[i].ID}
}

type discordComponent struct {
	Type, Style int
	Label       string
	CustomID    string `json:"custom_id"`
	Components  []discordComponent
}

// fillDiscord gives m the content of a request, if that is valid.
func fillDiscord(m *Message, payload []byte) (valid bool) {
	var sent struct {
		Content    string
		Flags      int
		Components []discordComponent
		Mentions   *struct{ Parse []string } `json:"allowed_mentions"`
	}
	if json.Unmarshal(payload, &sent) != nil || len(sent.Components) > 5 || !within(sent.Content, 2000) && (m.FileName == "" || sent.Content != "") {
		return false
	}
	buttons, ids := map[string]string{}, map[string]bool{}
	for _, row := range sent.Components {
		for _, b := range row.Components {
			if row.Type != 1 || len(row.Components) > 5 || b.Type != 2 || !within(b.Label, 80) || !within(b.CustomID, 100) || ids[b.CustomID] {
				return false
			}
			buttons[b.Label], ids[b.CustomID] = b.CustomID, true
		}
	}
	m.Raw, m.Text, m.Buttons, m.Previews = sent.Content, showDiscord(sent.Content), buttons, sent.Flags&4 == 0
	m.Pings = strings.Contains(sent.Content, "@everyone") && (sent.Mentions == nil || slices.Contains(sent.Mentions.Parse, "everyone"))
	return true
}

// discordMarkup has a group for each kind of span: five whose text is literal, then those that nest.
var discordMarkup = regexp.MustCompile("(?s)```(?:[\\w+#.-]*\n)?(.*?)\n?```|``(.+?)``|`([^`]+)`" +
	`|(https?://[^\s<]+[^\s<.,:;"')\]])|\\([^\w\s]|_)` +
	`|\*\*(.+?)\*\*|__(.+?)__|~~(.+?)~~|\|\|(.+?)\|\||\*(\S(?:[^*]*\S)?)\*|\b_([^_]+)_\b|(?m:^(?:#{1,3}|>|-#) )`)

// showDiscord returns what a client shows of a message.
func showDiscord(content string) string {
	const literalGroups = 5
	return discordMarkup.ReplaceAllStringFunc(content, func(span string) string {
		for i, inner := range discordMarkup.FindStringSubmatch(span)[1:] {
			if inner != "" && i < literalGroups {
				return strings.ReplaceAll(inner, "\u200b", "")
			} else if inner != "" {
				return showDiscord(inner)
			}
		}
		return ""
	})
}
