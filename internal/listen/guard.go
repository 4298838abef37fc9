package listen

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// Token is the digest of a secret. Comparing digests hides the secret's length too.
type Token [sha256.Size]byte

// NewToken digests secret.
func NewToken(secret string) Token { return sha256.Sum256([]byte(secret)) }

// Equal compares in constant time.
func (t Token) Equal(other Token) bool { return subtle.ConstantTimeCompare(t[:], other[:]) == 1 }

// Bearer returns the request's bearer token, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// HasBearer reports whether the request carries token, which is never so for an empty one.
func HasBearer(r *http.Request, token string) bool {
	return token != "" && NewToken(Bearer(r)).Equal(NewToken(token))
}

// CheckLocal refuses what a web page can make a browser send to a listener with no token:
// a request from another origin, or one under a name that was rebound to this machine.
func CheckLocal(r *http.Request) error {
	if !IsLoopback(r.Host) {
		return errors.New("this listener has no token, so it answers only to localhost or a loopback address")
	}
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	if origin != "" && !strings.EqualFold(origin, "http://"+r.Host) || site == "cross-site" || site == "same-site" {
		return errors.New("this listener has no token, so it refuses requests from other web pages")
	}
	return nil
}

// Guard lets through requests that carry token or, if token is "", that pass CheckLocal.
func Guard(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token == "" {
			if err := CheckLocal(r); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
		} else if !HasBearer(r, token) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the bearer token is missing or wrong", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
