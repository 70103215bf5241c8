// Package layout checks which packages may import which, that updates are inlined, and that what the manual refers to exists.
package layout
