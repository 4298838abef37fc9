package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sashabaranov/go-openai"
)

const (
	listingTimeout = 5 * time.Second
	listingLife    = time.Minute
	maxListing     = 32 << 20
)

type listing struct {
	mu      sync.Mutex
	names   []string
	expires time.Time
}

// Models returns the names in the provider's own list, asking at most once a minute. With an
// error it returns the last list that it had.
func (p *Provider) Models(ctx context.Context) ([]string, error) {
	p.listing.mu.Lock()
	names, fresh := p.listing.names, time.Now().Before(p.listing.expires)
	p.listing.mu.Unlock()
	if fresh {
		return names, nil
	}
	fetched, err := p.fetchModels(ctx)
	if err != nil {
		return names, err
	}
	p.listing.mu.Lock()
	defer p.listing.mu.Unlock()
	p.listing.names, p.listing.expires = fetched, time.Now().Add(listingLife)
	return fetched, nil
}

func (p *Provider) fetchModels(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	response, err := p.Do(ctx, Call{Method: http.MethodGet, Path: "/models", Protocol: p.protocols[0], Header: http.Header{}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	var list openai.ModelsList
	err = json.NewDecoder(io.LimitReader(response.Body, maxListing)).Decode(&list)
	for _, model := range list.Models {
		names = append(names, model.ID)
	}
	return names, err
}
