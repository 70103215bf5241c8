package requests

// A Method is one of the few values of the label "method".
type Method uint8

var methodNames = [...]string{"GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "CONNECT", "TRACE", "QUERY", "OTHER"}

const (
	methodHead  Method = 1
	methodOther        = Method(len(methodNames) - 1)
)

// MethodOf folds every method that is not a standard one into OTHER.
func MethodOf[Text string | []byte](name Text) Method {
	for m, known := range methodNames[:methodOther] {
		if string(name) == known {
			return Method(m)
		}
	}
	return methodOther
}
