// Package layout checks which packages may import which, and that what the manual refers to exists.
package layout
