package supervisor

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"

	"github.com/calciforge/calciforge/internal/atomicfile"
	"github.com/calciforge/calciforge/internal/egress"
)

// The egress proxy that OpenClaw must use, and its CA's certificate as base64 of PEM.
const (
	EnvEgress   = "CALCIFORGE_EGRESS"
	EnvEgressCA = "CALCIFORGE_EGRESS_CA"
)

// egressVariables saves the CA, and returns what sends OpenClaw and its tools through the proxy.
func (s *Supervisor) egressVariables() (map[string]string, error) {
	env := s.ProcessEnv()
	if env[EnvEgress] == "" {
		return nil, nil
	}
	caFile := filepath.Join(s.Dir, "egress-ca.pem")
	certificate, err := base64.StdEncoding.DecodeString(env[EnvEgressCA])
	if err == nil {
		err = os.MkdirAll(s.Dir, 0o700)
	}
	if err == nil {
		err = atomicfile.Write(caFile, certificate, 0o644)
	}
	if err != nil {
		return nil, fmt.Errorf("saving %s: %w", EnvEgressCA, err)
	}
	return egress.Variables(env[EnvEgress], caFile), nil
}
