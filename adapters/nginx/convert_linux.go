package main

// #cgo CFLAGS: -O2 -Wall
// #include "internal.h"
import "C"

import "unsafe"

// borrowed returns text as a string that must not outlive the call from C.
func borrowed(text C.shmetrics_text) string {
	return unsafe.String((*byte)(unsafe.Pointer(text.data)), text.len)
}

func copied(text C.shmetrics_text) string { return C.GoStringN(text.data, C.int(text.len)) }

// status writes err, if there is one, to out.
func status(err error, out *C.shmetrics_error) C.int {
	if err == nil {
		return C.SHMETRICS_OK
	}
	text := unsafe.Slice((*byte)(unsafe.Pointer(&out.text)), len(out.text))
	text[copy(text[:len(text)-1], err.Error())] = 0
	return C.SHMETRICS_FAILED
}
