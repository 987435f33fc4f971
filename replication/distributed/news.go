package distributed

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// sayWaitingAfter is the silence after which the user is told that nobody is working.
	sayWaitingAfter = 3 * time.Second
	repeatAfter     = time.Minute
)

// news tells the user of trouble, without repeating it for each job.
type news struct {
	logger *slog.Logger

	mu    sync.Mutex
	said  map[string]bool
	since time.Time
}

// warnOnce says the same thing at most about once a minute. The cause may be nil.
func (n *news) warnOnce(message string, cause error) {
	key, attrs := message, []any(nil)
	if cause != nil {
		key, attrs = message+cause.Error(), []any{"error", cause}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.since) > repeatAfter {
		n.said, n.since = map[string]bool{}, time.Now()
	}
	if !n.said[key] {
		n.said[key] = true
		n.logger.Warn(message, attrs...)
	}
}
