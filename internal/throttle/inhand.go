package throttle

import "sync"

// InHand counts what each caller has under way, so that none can use up another's room. Its zero value is ready.
type InHand struct {
	mu       sync.Mutex
	byCaller map[string]int
}

// Take counts one more, unless the caller is at the limit. Give must follow each Take that reports true.
func (h *InHand) Take(caller string, limit int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byCaller[caller] >= limit {
		return false
	}
	if h.byCaller == nil {
		h.byCaller = map[string]int{}
	}
	h.byCaller[caller]++
	return true
}

// Give counts one less.
func (h *InHand) Give(caller string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byCaller[caller]--
}
