package openclaw

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/calciforge/calciforge/adapters"
)

const (
	protocolVersion  = 4
	handshakeTimeout = 30 * time.Second
	deviceKeyFile    = "openclaw-device.key"

	// The gateway takes these from closed lists.
	clientID, clientMode, clientRole = "gateway-client", "backend", "operator"
)

// Not operator.admin: with it, the model could be talked into editing OpenClaw's config.
var scopes = []string{"operator.read", "operator.write", "operator.approvals"}

// policy is the gateway's limits for one connection.
type policy struct {
	MaxPayload  int `json:"maxPayload"`
	TickMS      int `json:"tickIntervalMs"`
	Attachments struct {
		MaxBytes      int64 `json:"maxBytes"`
		MaxImageBytes int64 `json:"maxImageBytes"`
	} `json:"attachments"`
}

func (p policy) tick() time.Duration {
	return time.Duration(cmp.Or(p.TickMS, 30_000)) * time.Millisecond
}

type challenge struct {
	Nonce string `json:"nonce"`
	Time  int64  `json:"ts"`
}

// open dials the gateway and signs in. Its errors are a *Failure.
func (s *Socket) open(ctx context.Context) (*connection, error) {
	token, err := s.settings.token()
	if err != nil {
		return nil, err
	}
	key, err := deviceKey(s.host.Dirs.State())
	if err != nil {
		return nil, fail(adapters.Crashed, err, "The key by which OpenClaw knows this device cannot be used. The log says why.")
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	target := *s.settings.Endpoint
	target.Scheme = strings.Replace(target.Scheme, "http", "ws", 1)
	socket, response, err := (&websocket.Dialer{NetDialContext: s.settings.dial}).DialContext(ctx, target.String(), nil)
	if response != nil {
		_ = response.Body.Close()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, response.Status)
		}
	}
	if err != nil {
		return nil, unreachable(err)
	}
	socket.SetReadLimit(maxFrameSize)
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	policy, err := signIn(socket, key, token)
	if err != nil {
		_ = socket.Close()
		return nil, signInFailure(err)
	}
	return newConnection(socket, policy, s.dispatch), nil
}

func signIn(socket *websocket.Conn, key ed25519.PrivateKey, token string) (policy, error) {
	var offered challenge
	if err := readUntil(socket, func(f frame) bool { return f.Event == "connect.challenge" }, &offered); err != nil {
		return policy{}, err
	}
	params := object{
		"minProtocol": protocolVersion, "maxProtocol": protocolVersion,
		"client": object{"id": clientID, "mode": clientMode, "displayName": "Calciforge", "version": "1", "platform": runtime.GOOS},
		"role":   clientRole, "scopes": scopes, "caps": []string{"tool-events", "exec-approvals"},
		"device": deviceProof(key, token, offered),
	}
	if token != "" {
		params["auth"] = object{"token": token}
	}
	if err := socket.WriteJSON(frame{Type: "req", ID: "connect", Method: "connect", Params: params}); err != nil {
		return policy{}, err
	}
	var hello struct {
		Policy policy `json:"policy"`
		Auth   struct {
			Scopes []string `json:"scopes"`
		} `json:"auth"`
	}
	if err := readUntil(socket, func(f frame) bool { return f.ID == "connect" }, &hello); err != nil {
		return policy{}, err
	}
	if !slices.Contains(hello.Auth.Scopes, "operator.write") {
		return policy{}, &gatewayError{Code: "FORBIDDEN", Message: "this device was not granted the scope operator.write"}
	}
	return hello.Policy, nil
}

func readUntil(socket *websocket.Conn, wanted func(frame) bool, payload any) error {
	for {
		var received frame
		switch err := socket.ReadJSON(&received); {
		case err != nil:
			return err
		case received.Error != nil:
			return received.Error
		case wanted(received):
			return json.Unmarshal(received.Payload, payload)
		}
	}
}

func signInFailure(err error) *adapters.Failure {
	refused, ok := errors.AsType[*gatewayError](err)
	switch {
	case !ok || refused.Code == "UNAVAILABLE":
		return unreachable(err)
	case refused.Details.Code == "PAIRING_REQUIRED":
		return fail(adapters.NotLoggedIn, err, `OpenClaw has not paired with this device yet. On its host, run `+
			`"openclaw devices approve %s", then send the message again.`, refused.Details.RequestID)
	case strings.HasPrefix(refused.Details.Code, "AUTH_TOKEN"), strings.HasPrefix(refused.Details.Code, "AUTH_PASSWORD"):
		return fail(adapters.NotLoggedIn, err, "OpenClaw refused the token. The agent's api_key must be the gateway's token.")
	case refused.Details.Code == "PROTOCOL_MISMATCH":
		return fail(adapters.Refused, err, "This OpenClaw does not speak gateway protocol %d. Update the older side, or use the bridge.", protocolVersion)
	default:
		return reported(adapters.NotLoggedIn, refused.Message)
	}
}

// deviceProof shows that we hold the key that OpenClaw paired with, or asks it to pair.
func deviceProof(key ed25519.PrivateKey, token string, offered challenge) object {
	public := key.Public().(ed25519.PublicKey)
	id := fmt.Sprintf("%x", sha256.Sum256(public))
	signed := fmt.Appendf(nil, "v3|%s|%s|%s|%s|%s|%d|%s|%s|%s|",
		id, clientID, clientMode, clientRole, strings.Join(scopes, ","), offered.Time, token, offered.Nonce, runtime.GOOS)
	return object{
		"id": id, "nonce": offered.Nonce, "signedAt": offered.Time,
		"publicKey": base64.RawURLEncoding.EncodeToString(public),
		"signature": base64.RawURLEncoding.EncodeToString(ed25519.Sign(key, signed)),
	}
}

// deviceKey reads this installation's key, and makes it the first time.
func deviceKey(dir string) (ed25519.PrivateKey, error) {
	path := filepath.Join(dir, deviceKeyFile)
	seed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createKey(path); err == nil || errors.Is(err, fs.ErrExist) {
			seed, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("%s is damaged: delete it, and pair with OpenClaw again", path)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// createKey links a finished file into place, so that agents which race agree on one key.
func createKey(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), deviceKeyFile+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = io.CopyN(draft, rand.Reader, ed25519.SeedSize)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), path)
}
