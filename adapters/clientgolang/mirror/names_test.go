package mirror_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestWhatCannotShareASeriesOrAFamilyIsLeftOut(t *testing.T) {
	const buckets = "# TYPE h histogram\nh_bucket{le=\"1\",k=\"a\"} 1\nh_count{k=\"a\"} 1\n"
	for name, c := range map[string]struct{ first, second, sample, cause string }{
		"dotted name second":  {"# TYPE m_b counter\nm_b 1\n", "# TYPE \"m.b\" counter\n{\"m.b\"} 10", "m_b", `"m_b" and "m.b"`},
		"dotted name first":   {"# TYPE \"m.b\" counter\n{\"m.b\"} 1\n", "# TYPE m_b counter\nm_b 10", "m_b", `"m.b" and "m_b"`},
		"dotted label second": {"# TYPE c counter\nc{db_name=\"x\"} 1\n", `c{"db.name"="x"} 10`, "c", `"db_name" and "db.name"`},
		"dotted label first":  {"# TYPE c counter\nc{\"db.name\"=\"x\"} 1\n", `c{db_name="x"} 10`, "c", `"db.name" and "db_name"`},
		"empty label":         {"# TYPE c counter\nc 1\n", `c{k=""} 10`, "c", "gathered twice"},
		"negative counter":    {"# TYPE c counter\nc 1\n", `c{k="b"} -1`, "c", "negative"},
		"other buckets":       {buckets, "h_bucket{le=\"2\",k=\"b\"} 10\nh_count{k=\"b\"} 10", "h_count", "buckets"},
	} {
		t.Run(name, func(t *testing.T) {
			path := testseg.Path(t)
			show := scripted(t, path, mirror.Options{})
			testseg.NoError(t, show(c.first))
			wantErrorWith(t, show(c.first+c.second), c.cause)
			page := testseg.Export(t, path).Page()
			if got := page.Count(c.sample); got != 1 {
				t.Errorf("the page has %d series, want 1", got)
			}
			if got := page.Sum(c.sample); got != 1 {
				t.Errorf("the total is %v, want 1", got)
			}
		})
	}
}

func TestOptionsByName(t *testing.T) {
	reg, exp := testseg.New(t)
	local := prometheus.NewRegistry()
	promauto.With(local).NewGauge(prometheus.GaugeOpts{Name: "db.open"}).Set(2)
	for _, name := range []string{"a.total", "b.total"} {
		c := promauto.With(local).NewCounterVec(prometheus.CounterOpts{Name: name}, []string{"k"})
		for _, k := range []string{"x", "y", "z"} {
			c.WithLabelValues(k).Inc()
		}
	}
	var log strings.Builder
	m, err := mirror.Start(reg, local, mirror.Options{
		GaugeModes:      map[string]metrics.GaugeMode{"db.open": metrics.LiveSum, "mode_typo": metrics.Shared},
		TTLByName:       map[string]time.Duration{"b.total": time.Minute, "ttl_typo": time.Hour},
		MaxSeries:       1,
		MaxSeriesByName: map[string]int{"a_total": 2, "limit_typo": 1},
		Logger:          slog.New(slog.NewTextHandler(&log, nil)),
	})
	testseg.NoError(t, err)
	testseg.NoError(t, m.Close())
	exp.Want(2, "db_open")
	exp.Want(1, "a_total", "shmetrics_overflow", "true")
	exp.Want(2, "b_total", "shmetrics_overflow", "true")
	for text, want := range map[string]int{"mode_typo": 1, "ttl_typo": 1, "limit_typo": 1, "\n": 3} {
		if got := strings.Count(log.String(), text); got != want {
			t.Errorf("%q is logged %d times, want %d:\n%s", text, got, want, &log)
		}
	}

	testseg.Sweep(t, reg.Path(), 0)
	testseg.Sweep(t, reg.Path(), 2*time.Minute) // after an hour, a_total would heal
	exp.Want(1, "a_total", "k", "x")
	if _, shown := exp.Page().Value("b_total", "k", "x"); shown {
		t.Error("the TTL was not applied")
	}
}
