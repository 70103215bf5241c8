package schema

// A BoundSpelling says how a histogram's le labels are written. Prometheus 2
// stores them as text, so a family keeps those of the library that it replaces.
// A reader takes a value that it does not know for SpellAsClientGolang.
type BoundSpelling uint64

const (
	SpellAsClientGolang BoundSpelling = iota
	SpellAsNginxLua                   // nginx-lua-prometheus
	SpellAsPython                     // prometheus_client
	SpellAsJavaScript                 // prom-client
)
