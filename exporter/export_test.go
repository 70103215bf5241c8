package exporter

// Underway returns how many of MaxScrapes are taken.
func (e *Exporter) Underway() int { return len(e.scrapes) }
