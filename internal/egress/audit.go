package egress

import (
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"
)

const maxAuditBytes = 16 << 20

// record is one decision. It has no path, query, header or body, since any may hold a credential.
type record struct {
	Time     time.Time `json:"time"`
	Agent    string    `json:"agent,omitempty"`
	Method   string    `json:"method"`
	Host     string    `json:"host"`
	Decision string    `json:"decision"`
	Status   int       `json:"status,omitempty"`
	Secrets  []string  `json:"secrets,omitempty"`
	Reason   string    `json:"reason,omitempty"`
}

// auditLog keeps one full file beside the current one.
type auditLog struct {
	mu   sync.Mutex
	path string
}

func (l *auditLog) write(r record) error {
	r.Time = time.Now().UTC()
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.path); err == nil && info.Size() > maxAuditBytes {
		if err := os.Rename(l.path, l.path+".1"); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}
