//go:build !linux

package helper

import (
	"net"

	"github.com/shmetrics/shmetrics/shm"
)

type access struct{ uid, gid int }

func accessOf(string) access { return access{} }

func (access) listen(string) (net.Listener, error) { return nil, shm.ErrUnsupported }
