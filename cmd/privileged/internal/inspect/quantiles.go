package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// Quantiles are a summary's ranks and window.
type Quantiles struct {
	Ranks         []float64 `json:"ranks"`
	MaxAgeSeconds float64   `json:"max_age_seconds"`
	// SeriesWithGap show NaN, since an observation in their window found no room.
	SeriesWithGap int `json:"series_with_gap"`

	maxAge time.Duration
}

func newQuantiles(from *schema.Quantiles) *Quantiles {
	if from == nil {
		return nil
	}
	return &Quantiles{Ranks: from.Ranks, MaxAgeSeconds: from.MaxAge().Seconds(), maxAge: from.MaxAge()}
}

func (q *Quantiles) String() string {
	return fmt.Sprintf("quantiles %s over %s", strings.Trim(fmt.Sprint(q.Ranks), "[]"), flagvalue.FormatDuration(q.maxAge))
}

func (s series) hasGap() bool {
	return s.fault == nil && len(s.family.Ranks()) > 0 && !s.value.Hidden && s.value.Window.HasGap
}

func gapText(series int) string {
	return plural(series, "series has", "series have") + " NaN for quantiles, for lack of room"
}
