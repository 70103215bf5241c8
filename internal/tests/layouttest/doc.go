// Package layouttest checks which of the module's packages may import which.
package layouttest
