//go:build !linux || !(amd64 || arm64)

package shm

import "context"

func attachFile(string, access, Options) (*Segment, error) { return nil, ErrUnsupported }

func pidNamespace() uint64 { return 0 }

// Rebuild needs a file.
func (*Segment) Rebuild(context.Context, Options, func(done, total int)) error {
	return ErrUnsupported
}

// AdoptAfterReboot needs a file.
func (*Segment) AdoptAfterReboot() error { return ErrUnsupported }

// BlocksSuccessor is false, since there are no files here.
func (*Segment) BlocksSuccessor() bool { return false }

// Empty needs a file.
func (*Segment) Empty() error { return ErrUnsupported }
