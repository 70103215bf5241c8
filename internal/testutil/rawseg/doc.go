// Package rawseg reads and edits a golden segment by docs/format.md alone. It
// shares no constant with the product, so a word that moves there fails a test.
package rawseg
