// Package quantile tests summaries with quantiles, with workers in Go and in C.
package quantile
