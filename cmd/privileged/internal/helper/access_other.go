//go:build !linux

package helper

import (
	"net"
	"os"

	"github.com/shmetrics/shmetrics/shm"
)

type access struct{ uid, gid int }

func accessOf(string) access { return access{} }

func (access) listen(string) (net.Listener, error) { return nil, shm.ErrUnsupported }

func distantSocket(string) string { return "" }

func dialHelper(string) (net.Conn, *os.Process, error) { return nil, nil, shm.ErrUnsupported }
