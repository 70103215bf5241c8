// Package scrape has real Prometheus servers scrape the privileged command.
package scrape
