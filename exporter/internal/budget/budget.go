// Package budget limits the memory in which scrapes hold parts of their pages.
package budget

import (
	"errors"
	"fmt"
	"sync"
)

// ErrSpent means that other scrapes hold too much of the budget.
var ErrSpent = errors.New("the memory for scrapes is spent")

// freeBytes is what each scrape may hold outside the budget, so that small pages are never refused.
const freeBytes = 32 << 10

// A Budget is safe for concurrent use.
type Budget struct {
	limit int

	mu   sync.Mutex
	used int
}

// New returns a budget of so many bytes.
func New(limit int) *Budget { return &Budget{limit: limit} }

// A Lease is one scrape's part of a budget. It is for one goroutine at a time.
type Lease struct {
	budget  *Budget
	wanted  int
	charged int
	// unlimited is set once the lease has been the only holder. No two leases have it at once.
	unlimited bool
}

// Lease returns a lease of nothing.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// Grow adds n bytes to the lease, or fails with ErrSpent. A scrape that has
// found the budget unused is never refused, so a page of any size can be served.
// A nil Lease grants everything.
func (l *Lease) Grow(n int) error {
	if l == nil {
		return nil
	}
	if extra := l.wanted + n - freeBytes - l.charged; extra > 0 {
		if err := l.charge(extra); err != nil {
			return err
		}
	}
	l.wanted += n
	return nil
}

func (l *Lease) charge(n int) error {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	others := b.used - l.charged
	if others == 0 {
		l.unlimited = true
	}
	if !l.unlimited && b.used+n > b.limit {
		return fmt.Errorf("%w: other scrapes hold %s of the %s allowed, and this one needs at least %s",
			ErrSpent, mebibytes(others), mebibytes(b.limit), mebibytes(l.charged+n))
	}
	b.used += n
	l.charged += n
	return nil
}

func mebibytes(n int) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }

// Release gives everything back. It ends the lease.
func (l *Lease) Release() {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.budget.used -= l.charged
	l.charged = 0
}
