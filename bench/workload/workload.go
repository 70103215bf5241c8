// Package workload is the series that the benchmarks use.
package workload

import (
	"fmt"
	"math/rand/v2"
)

var (
	// Labels are the names of a Set's values.
	Labels = []string{"host", "route", "status"}
	// Buckets are nginx-lua-prometheus's 19.
	Buckets = []float64{0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 10}
)

// A Set is 35 bytes of label values.
type Set struct{ Host, Route, Status string }

// Sets returns n sets in a fixed random order: each host has 20 routes with 5 statuses.
func Sets(n int) []Set {
	sets := make([]Set, n)
	for i, j := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		sets[i] = Set{
			fmt.Sprintf("h%05d.example.com", j/100),
			fmt.Sprintf("/api/v1/item%02d", j/5%20),
			fmt.Sprint([]int{200, 301, 404, 500, 503}[j%5]),
		}
	}
	return sets
}
