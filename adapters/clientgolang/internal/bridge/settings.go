package bridge

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/legacyname"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// Settings are the options for what client_golang's own Opts cannot say.
type Settings struct {
	GaugeModes      map[string]metrics.GaugeMode
	TTL             time.Duration
	TTLByName       map[string]time.Duration
	MaxSeries       int
	MaxSeriesByName map[string]int
}

// Checked returns a copy of the settings whose keys are escaped, so that a user
// may write a name as the code has it or as the page has it.
func (s Settings) Checked() (*Settings, error) {
	errs := []error{checkTTL("TTL", s.TTL), checkMaxSeries("MaxSeries", s.MaxSeries)}
	for name, ttl := range s.TTLByName {
		errs = append(errs, checkTTL(fmt.Sprintf("TTLByName[%q]", name), ttl))
	}
	for name, limit := range s.MaxSeriesByName {
		errs = append(errs, checkMaxSeries(fmt.Sprintf("MaxSeriesByName[%q]", name), limit))
	}
	var modesErr, ttlErr, maxSeriesErr error
	s.GaugeModes, modesErr = escapeKeys("GaugeModes", s.GaugeModes)
	s.TTLByName, ttlErr = escapeKeys("TTLByName", s.TTLByName)
	s.MaxSeriesByName, maxSeriesErr = escapeKeys("MaxSeriesByName", s.MaxSeriesByName)
	return &s, errors.Join(append(errs, modesErr, ttlErr, maxSeriesErr)...)
}

func checkTTL(option string, ttl time.Duration) error {
	if ttl < 0 || ttl > schema.MaxTTL {
		return fmt.Errorf("the option %s is %v, and must be from 0 to 20 years", option, ttl)
	}
	return nil
}

func checkMaxSeries(option string, limit int) error {
	if limit < 0 {
		return fmt.Errorf("the option %s is %d, and must not be negative", option, limit)
	}
	return nil
}

func escapeKeys[V comparable](option string, byName map[string]V) (map[string]V, error) {
	escaped := make(map[string]V, len(byName))
	for name, value := range byName {
		key := legacyname.Metric(name)
		if other, taken := escaped[key]; taken && other != value {
			return nil, fmt.Errorf("the option %s has two spellings of %s, with different values", option, key)
		}
		escaped[key] = value
	}
	return escaped, nil
}

// TTLOf returns the TTL that the user chose for an escaped name, or zero.
func (s *Settings) TTLOf(name string) time.Duration {
	if ttl, chosen := s.TTLByName[name]; chosen {
		return ttl
	}
	return s.TTL
}

func (s *Settings) maxSeriesOf(name string) int {
	if limit, chosen := s.MaxSeriesByName[name]; chosen {
		return limit
	}
	return s.MaxSeries
}

// LogUnusedNames warns of each key that names none of the metrics that promauto
// or a mirror has brought to reg. It is no error, since the metric may come later.
func (s *Settings) LogUnusedNames(reg *metrics.Registry, log *slog.Logger) {
	types := (*writer.Worker)(reg).AdaptedTypes()
	for name := range s.GaugeModes {
		if types[name] != schema.Gauge {
			log.Warn("An option names no gauge so far; check its spelling", "option", "GaugeModes", "name", name)
		}
	}
	for option, names := range map[string][]string{
		"TTLByName":       slices.Sorted(maps.Keys(s.TTLByName)),
		"MaxSeriesByName": slices.Sorted(maps.Keys(s.MaxSeriesByName)),
	} {
		for _, name := range names {
			if types[name] == 0 {
				log.Warn("An option names no metric so far; check its spelling", "option", option, "name", name)
			}
		}
	}
}
