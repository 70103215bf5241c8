//go:build !linux || !(amd64 || arm64)

package shm

func attachFile(string, access, Options) (*Segment, error) { return nil, ErrUnsupported }

func pidNamespace() uint64 { return 0 }
