// Package examples holds servers that embed shmetrics, and tests them as real processes.
package examples
