package secrets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"
	"github.com/gofrs/flock"

	"github.com/calciforge/calciforge/internal/atomicfile"
)

// MaxValueSize is the longest secret that is stored.
const MaxValueSize = 64 << 10

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

// ErrBadName does not repeat the name, since people paste the value there by mistake.
var ErrBadName = errors.New("a secret's name has up to 128 letters, digits, _ and -")

// CheckName refuses a name that {{secret:NAME}} could not hold.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return ErrBadName
	}
	return nil
}

// ExistsError lists the secrets that Set would have had to replace.
type ExistsError []string

func (e ExistsError) Error() string { return strings.Join(e, ", ") + " is already stored" }

// Store is a JSON object of names and values, encrypted with age. Several processes may use it.
type Store struct {
	path, keyPath string

	mu     sync.Mutex
	read   fs.FileInfo // the file that values came from
	values map[string]string
}

// NewStore returns the store of a config home. Its files are made with the first secret.
func NewStore(home string) *Store {
	return &Store{
		path:    filepath.Join(home, "secrets.age"),
		keyPath: cmp.Or(os.Getenv("CALCIFORGE_SECRETS_KEY_FILE"), filepath.Join(home, "state", "secrets.key")),
	}
}

// Names lists what is stored, in order.
func (s *Store) Names() ([]string, error) {
	values, _, err := s.load()
	return slices.Sorted(maps.Keys(values)), err
}

// load returns the values, which must not be changed, and a version that stays equal while they do.
func (s *Store) load() (values map[string]string, version fs.FileInfo, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	if s.read != nil && os.SameFile(info, s.read) && info.ModTime().Equal(s.read.ModTime()) && info.Size() == s.read.Size() {
		return s.values, s.read, nil
	}
	if values, err = s.decrypt(); err != nil {
		return nil, nil, err
	}
	s.read, s.values = info, values
	return values, info, nil
}

func (s *Store) decrypt() (values map[string]string, err error) {
	sealed, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]string{}, nil
	} else if err != nil {
		return nil, err
	}
	key, err := s.key()
	if err != nil {
		return nil, fmt.Errorf("the secret store %s needs its key: %w", s.path, err)
	}
	plain, err := age.Decrypt(bytes.NewReader(sealed), key)
	if err == nil {
		err = json.NewDecoder(plain).Decode(&values)
	}
	if err != nil || values == nil {
		return nil, fmt.Errorf("the secret store %s is damaged, or %s is not its key: restore both from a backup", s.path, s.keyPath)
	}
	return values, nil
}

func (s *Store) key() (*age.X25519Identity, error) {
	file, err := os.Open(s.keyPath)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if keys, err := age.ParseIdentities(file); err == nil {
		if key, ok := keys[0].(*age.X25519Identity); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s does not hold a key from age-keygen", s.keyPath)
}

// Set stores all of values or none. Unless replace is set, a name that has another value is an ExistsError.
func (s *Store) Set(values map[string]string, replace bool) error {
	for name, value := range values {
		if err := CheckName(name); err != nil {
			return err
		} else if value == "" || len(value) > MaxValueSize || strings.ToValidUTF8(value, "") != value {
			return fmt.Errorf("the value of %s must be text of 1 byte to 64 KiB", name)
		}
	}
	return s.update(func(stored map[string]string) error {
		var existing ExistsError
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if old, ok := stored[name]; ok && old != values[name] {
				existing = append(existing, name)
			}
		}
		if len(existing) > 0 && !replace {
			return existing
		}
		maps.Copy(stored, values)
		return nil
	})
}

// Remove deletes a secret.
func (s *Store) Remove(name string) error {
	return s.update(func(stored map[string]string) error {
		if _, ok := stored[name]; !ok {
			return fmt.Errorf("no secret called %s is stored", name)
		}
		delete(stored, name)
		return nil
	})
}

func (s *Store) update(change func(map[string]string) error) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.path), 0o700), os.MkdirAll(filepath.Dir(s.keyPath), 0o700)); err != nil {
		return err
	}
	lock := flock.New(s.path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	values, err := s.decrypt()
	if err == nil {
		err = change(values)
	}
	if err != nil {
		return err
	}
	key, err := s.key()
	if errors.Is(err, fs.ErrNotExist) { // and so there is no store either, or decrypt had failed
		if key, err = age.GenerateX25519Identity(); err == nil {
			err = atomicfile.Write(s.keyPath, []byte(key.String()+"\n"), 0o600)
		}
	}
	if err != nil {
		return err
	}
	var sealed bytes.Buffer
	plain, err := age.Encrypt(&sealed, key.Recipient())
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(plain).Encode(values), plain.Close()); err != nil {
		return err
	}
	return atomicfile.Write(s.path, sealed.Bytes(), 0o600)
}
