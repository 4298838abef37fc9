//go:build goolm

package matrix

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.mau.fi/util/dbutil"
	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/crypto"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/calciforge/calciforge/internal/sqlite"
)

const (
	errOtherKeys noCipher = "the keys of this access token are held by another program, or were lost; log in again for a new token"
	errNoDevice  noCipher = "this access token belongs to no device; log in with a password for a new token"

	// pickleKey is required by the library. What guards the keys is the file's mode.
	pickleKey  = "calciforge"
	absorbTime = 10 * time.Second
)

// olm is mautrix's machine, with its keys in a database of this device's own.
type olm struct {
	machine *crypto.OlmMachine
	db      *sql.DB

	sharing sync.Map // by room, a *sync.Mutex that is held from choosing its readers until encrypting
	rooms   sync.Map // by id, the *room for whose members the present key was made
}

func keyStore(s *session) string {
	device := sha256.Sum256([]byte(string(s.api.UserID) + " " + string(s.api.DeviceID)))
	return filepath.Join(s.keyDir, fmt.Sprintf("keys-%x.db", device[:8]))
}

// publishedKey returns the signing key that the homeserver has for this device, if any.
func publishedKey(ctx context.Context, api *mautrix.Client) (id.Ed25519, error) {
	if api.DeviceID == "" {
		return "", errNoDevice
	}
	found, err := api.QueryKeys(ctx, &mautrix.ReqQueryKeys{DeviceKeys: mautrix.DeviceKeysRequest{api.UserID: {api.DeviceID}}})
	if err != nil {
		return "", err
	}
	return found.DeviceKeys[api.UserID][api.DeviceID].Keys.GetEd25519(api.DeviceID), nil
}

// checkCipher does not open the key store, which a daemon may be using.
func checkCipher(ctx context.Context, s *session) error {
	published, err := publishedKey(ctx, s.api)
	if _, missing := os.Stat(keyStore(s)); published != "" && missing != nil {
		return errOtherKeys
	}
	return err
}

// openCipher never replaces a device's published keys: people's clients would reject the new
// ones in silence, and whichever program holds the old ones would break.
func openCipher(ctx context.Context, s *session) (cipher, error) {
	if err := checkCipher(ctx, s); err != nil {
		return nil, err
	}
	db, err := sqlite.OpenForLibrary(keyStore(s))
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(1)
	o := &olm{db: db}
	if err := o.load(ctx, s.api); err != nil {
		o.close()
		return nil, fmt.Errorf("opening the key store %s: %w", keyStore(s), err)
	}
	return o, nil
}

func (o *olm) load(ctx context.Context, api *mautrix.Client) error {
	db, err := dbutil.NewWithDB(o.db, "sqlite3")
	if err != nil {
		return err
	}
	store := crypto.NewSQLCryptoStore(db, dbutil.NoopLogger, "", api.DeviceID, []byte(pickleKey))
	if err := store.DB.Upgrade(ctx); err != nil {
		return err
	}
	machine := crypto.NewOlmMachine(api, nil, store, o)
	if err := machine.Load(ctx); err != nil {
		return err
	}
	o.machine = machine
	switch published, err := publishedKey(ctx, api); {
	case err != nil || published == machine.OwnIdentity().SigningKey:
		return err
	case published != "":
		return errOtherKeys
	}
	machine.GetAccount().Shared = false
	return machine.ShareKeys(ctx, 0)
}

func (o *olm) close() {
	if o.machine != nil {
		o.machine.Destroy()
	}
	_ = o.db.Close()
}

func (o *olm) absorb(ctx context.Context, batch *mautrix.RespSync) error {
	// The machine would only log this failure, and go on encrypting for devices that are gone.
	if changed := batch.DeviceLists.Changed; len(changed) > 0 {
		if _, err := o.machine.FetchKeys(ctx, changed, false); err != nil {
			return err
		}
	}
	// A key can be decrypted only once, so a shutdown must not come between that and storing it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), absorbTime)
	defer cancel()
	o.machine.ProcessSyncResponse(ctx, &mautrix.RespSync{ToDevice: batch.ToDevice, DeviceOTKCount: batch.DeviceOTKCount}, "")
	if len(batch.ToDevice.Events) > 0 {
		return ctx.Err()
	}
	return nil
}

func (o *olm) decrypt(ctx context.Context, sealed *event.Event) (*event.Event, error) {
	if sealed.Type = event.EventEncrypted; sealed.Content.Parsed == nil {
		if err := sealed.Content.ParseRaw(sealed.Type); err != nil {
			return nil, err
		}
	}
	opened, err := o.machine.DecryptMegolmEvent(ctx, sealed)
	if err == nil && opened.Mautrix.TrustState == id.TrustStateDeviceKeyMismatch {
		return nil, crypto.ErrDeviceKeyMismatch
	}
	return opened, err
}

// encrypt makes a new key whenever the members differ, and so also after each start.
func (o *olm) encrypt(ctx context.Context, in *room, content any) (any, error) {
	lock, _ := o.sharing.LoadOrStore(in.id, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if before := o.room(in.id); before.id == "" || !slices.Equal(before.others, in.others) {
		if _, err := o.machine.FetchKeys(ctx, in.others, true); err != nil {
			return nil, err
		}
		if err := o.machine.CryptoStore.RemoveOutboundGroupSession(ctx, in.id); err != nil {
			return nil, err
		}
	}
	o.rooms.Store(in.id, in)
	sealed, err := o.machine.EncryptMegolmEvent(ctx, in.id, event.EventMessage, content)
	if !crypto.IsShareError(err) {
		return sealed, err
	}
	if err := o.machine.ShareGroupSession(ctx, in.id, in.others); err != nil {
		return nil, err
	}
	return o.machine.EncryptMegolmEvent(ctx, in.id, event.EventMessage, content)
}

func (o *olm) room(roomID id.RoomID) *room {
	if r, ok := o.rooms.Load(roomID); ok {
		return r.(*room)
	}
	return &room{}
}

// IsEncrypted implements crypto.StateStore, as do the methods below.
func (o *olm) IsEncrypted(_ context.Context, roomID id.RoomID) (bool, error) {
	return o.room(roomID).isEncrypted(), nil
}

func (o *olm) GetEncryptionEvent(_ context.Context, roomID id.RoomID) (*event.EncryptionEventContent, error) {
	content := &event.EncryptionEventContent{Algorithm: id.AlgorithmMegolmV1}
	_ = json.Unmarshal(o.room(roomID).encryption, content) // without its settings, the defaults hold
	return content, nil
}

func (o *olm) GetHistoryVisibility(_ context.Context, roomID id.RoomID) (*event.HistoryVisibilityEventContent, error) {
	return &event.HistoryVisibilityEventContent{HistoryVisibility: o.room(roomID).visibility}, nil
}

func (o *olm) FindSharedRooms(_ context.Context, user id.UserID) (shared []id.RoomID, _ error) {
	for _, value := range o.rooms.Range {
		if r := value.(*room); slices.Contains(r.others, user) {
			shared = append(shared, r.id)
		}
	}
	return shared, nil
}
