package compat

import "testing"

// wantSharedFamilies has a worker of each version declare the same families and write one series.
// secondLabels and secondValues are how the second worker spells the first one's zone,app,method.
func wantSharedFamilies(t *testing.T, first, second *version, secondLabels, secondValues string) pair {
	t.Helper()
	script := func(labels, values string) []string {
		return []string{
			"register c_total counter " + labels,
			"register level livesum " + labels,
			"register seconds histogram " + labels,
			"add c_total " + values + " 10",
			"add level " + values + " 3",
			"observe seconds " + values + " 0.5",
		}
	}
	p := startPair(t, first, second)
	p.first.do(script("zone,app,method", "eu,shop,GET")...)
	p.second.do(script(secondLabels, secondValues)...)

	labels := []string{"zone", "eu", "app", "shop", "method", "GET"}
	p.pages.want(20, "c_total", labels...)
	p.pages.want(6, "level", labels...)
	p.pages.want(2, "seconds_count", labels...)
	p.pages.wantCount(1, "c_total")
	p.pages.want(0, "shmetrics_conflicts")
	return p
}

func TestACurrentWorkerAdoptsAReleasedWorkersOrderOfLabels(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		// A rotation, since a swap of two labels would hide a translation in the wrong direction.
		p := wantSharedFamilies(t, released, current, "app,method,zone", "shop,GET,eu")

		p.first.do("add c_total us,blog,PUT 1", "add c_total us,wiki,PUT 1")
		p.second.do("delete c_total blog,PUT,us")
		p.pages.wantCount(2, "c_total")

		p.second.do("delete-matching c_total zone eu")
		p.pages.wantCount(1, "c_total")
		p.pages.want(1, "c_total", "zone", "us", "app", "wiki", "method", "PUT")
	})
}

func TestAReleasedWorkerJoinsACurrentWorkerWithTheSameOrderOfLabels(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		wantSharedFamilies(t, current, released, "zone,app,method", "eu,shop,GET")
	})
}
