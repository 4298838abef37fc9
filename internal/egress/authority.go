package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/calciforge/calciforge/internal/atomicfile"
)

// authority is the local CA. Agents' passwords derive from its key, so there is one thing to keep.
type authority struct {
	pair        tls.Certificate
	key         []byte
	certificate []byte // in PEM

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// openAuthority makes the CA at first use.
func openAuthority(dir string) (*authority, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "ca.lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	path := filepath.Join(dir, "ca-key.pem")
	both, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if both, err = generateAuthority(); err == nil {
			err = atomicfile.Write(path, both, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	a := &authority{leaves: map[string]*tls.Certificate{}}
	if a.pair, err = tls.X509KeyPair(both, both); err != nil {
		return nil, fmt.Errorf("%s is damaged, so restore or remove it: %w", path, err)
	}
	a.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Certificate[0]})
	a.key, err = x509.MarshalPKCS8PrivateKey(a.pair.PrivateKey)
	return a, err
}

func generateAuthority() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Calciforge egress " + rand.Text()[:8]},
		NotBefore: time.Now().AddDate(0, -2, 0), NotAfter: time.Now().AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	), err
}

func (a *authority) password(agent string) string {
	mac := hmac.New(sha256.New, a.key)
	mac.Write([]byte(agent))
	return hex.EncodeToString(mac.Sum(nil)[:20])
}

// Fetch implements goproxy.CertStorage.
func (a *authority) Fetch(host string, sign func() (*tls.Certificate, error)) (*tls.Certificate, error) {
	const maxLeaves = 1024
	a.mu.Lock()
	defer a.mu.Unlock()
	name := time.Now().Format("2006-01 ") + host // so that none is kept until it expires
	if leaf := a.leaves[name]; leaf != nil {
		return leaf, nil
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	leaf, err := sign()
	a.leaves[name] = leaf
	return leaf, err
}

// Access is what an agent needs to use the proxy.
type Access struct {
	Password    string // its user name is the agent's
	Certificate []byte // the CA's, in PEM
}

// AccessFor returns the access of agent. It works only while the config admits that agent.
func AccessFor(stateDir, agent string) (Access, error) {
	ca, err := openAuthority(directory(stateDir))
	if err != nil {
		return Access{}, fmt.Errorf("the egress proxy's CA: %w", err)
	}
	return Access{ca.password(agent), ca.certificate}, nil
}
