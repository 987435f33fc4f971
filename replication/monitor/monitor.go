package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/replication"
)

// Config configures a Monitor. The zero value gives a read-only one.
type Config struct {
	// Token is the secret that the controls need. Without one there are no controls.
	Token string
	// Interval is the pause between samples. The default is 2 seconds. It grows when samples are slow.
	Interval time.Duration
	// Timeout ends a sample or a control that gets no answer. The default is 30 seconds.
	Timeout time.Duration
	// YellowAfter and RedAfter say how late a change may be, counted from when a Schedule made it due.
	// The defaults are 10 seconds and 5 minutes.
	YellowAfter, RedAfter time.Duration
}

// Monitor watches Replicators, and serves what it sees. It follows their targets as they join and leave.
type Monitor struct {
	config  Config
	handler http.Handler
	sources []*source

	stop     context.CancelFunc
	sampling sync.WaitGroup

	// mu guards lastID, each source's watches, and what each watch has seen. It is never held across a query.
	mu     sync.Mutex
	lastID int
}

// source is one Replicator, with a watch for each of its targets.
type source struct {
	*replication.Replicator
	watches []*watch
}

// New starts to sample the Replicators, and returns at once. Close ends that.
func New(config Config, replicators ...*replication.Replicator) (*Monitor, error) {
	config.Interval, config.Timeout = cmp.Or(config.Interval, 2*time.Second), cmp.Or(config.Timeout, 30*time.Second)
	config.YellowAfter, config.RedAfter = cmp.Or(config.YellowAfter, 10*time.Second), cmp.Or(config.RedAfter, 5*time.Minute)
	switch {
	case len(replicators) == 0, slices.Contains(replicators, nil):
		return nil, errors.New("a Monitor needs at least one Replicator, and none may be nil")
	case min(config.Interval, config.Timeout, config.YellowAfter) < 0:
		return nil, errors.New("the monitor's Interval, Timeout and YellowAfter cannot be negative")
	case config.RedAfter < config.YellowAfter:
		return nil, fmt.Errorf("RedAfter (%v) cannot be less than YellowAfter (%v)", config.RedAfter, config.YellowAfter)
	}

	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{config: config, stop: stop}
	m.handler = m.routes()
	for _, r := range replicators {
		s := &source{Replicator: r}
		m.sources = append(m.sources, s)
		m.followTargets(s)
	}
	for _, s := range m.sources {
		m.sampling.Go(func() { m.keepSampling(ctx, s) })
	}
	return m, nil
}

// Close stops sampling, and returns once nothing of it runs.
func (m *Monitor) Close() {
	m.stop()
	m.sampling.Wait()
}

// followTargets gives a source one watch for each target that it has now, and returns them.
func (m *Monitor) followTargets(s *source) []*watch {
	targets := s.Targets()
	m.mu.Lock()
	defer m.mu.Unlock()
	known := make(map[*replication.Target]*watch, len(s.watches))
	for _, w := range s.watches {
		known[w.target] = w
	}
	s.watches = make([]*watch, len(targets))
	for i, t := range targets {
		if s.watches[i] = known[t]; s.watches[i] == nil {
			m.lastID++
			s.watches[i] = &watch{id: m.lastID, source: s, target: t}
		}
	}
	return s.watches
}

// find returns the watch with an ID, or nil.
func (m *Monitor) find(id int) *watch {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sources {
		for _, w := range s.watches {
			if w.id == id {
				return w
			}
		}
	}
	return nil
}
