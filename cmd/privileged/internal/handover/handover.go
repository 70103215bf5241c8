// Package handover passes listening sockets from a running process to its successor.
//
// The successor gets the very same socket, so nothing that waits in its accept
// queue is lost, as it would be with SO_REUSEPORT. And a process that does not
// ask to take over still finds the address in use.
//
// For each TCP address the owner listens on an abstract Unix socket, which like
// the port belongs to a network namespace and vanishes with its last holder:
//
//	successor                owner
//	connects        ───►     checks that the same user started both
//	                ◄───     sends the TCP and the Unix listener, and serves on
//	gets ready, serves
//	sends one byte  ───►     stops accepting
//
// If the successor fails before that byte, the owner carries on.
package handover

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// ErrInUse means that the address is taken, and that no takeover was asked for.
var ErrInUse = errors.New("another exporter is serving there")

// startingUID is the user who started this process, before any change of user.
var startingUID = os.Geteuid()

// answerTimeout bounds the wait for an owner that is stopped, or busy with another successor.
const answerTimeout = 30 * time.Second

// A Set is a process's listeners. The caller closes those that Listeners returns.
type Set struct {
	log   *slog.Logger
	ports []*port

	taken     chan struct{}
	markTaken func()
}

type port struct {
	tcp         *net.TCPListener
	successors  *net.UnixListener // where successors connect; nil if it could not be opened
	predecessor *net.UnixConn     // nil if there was none
}

// Listen binds the addresses. With takeOver, it gets those that are in use from
// the process that has them, which serves on until Commit.
func Listen(addresses []string, takeOver bool, log *slog.Logger) (*Set, error) {
	s := &Set{log: log, taken: make(chan struct{})}
	s.markTaken = sync.OnceFunc(func() { close(s.taken) })
	for _, address := range addresses {
		p, err := s.listen(address, takeOver)
		if err != nil {
			s.Close()
			for _, p := range s.ports {
				p.tcp.Close()
			}
			return nil, err
		}
		s.ports = append(s.ports, p)
	}
	return s, nil
}

func (s *Set) listen(address string, takeOver bool) (*port, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	ln, err := net.ListenTCP("tcp", addr)
	switch {
	case err == nil:
		return s.newPort(ln), nil
	case !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EACCES):
		return nil, err
	}
	owner, dialErr := net.DialUnix("unix", nil, successorsAddr(addr))
	if dialErr != nil && takeOver && errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w, by no exporter that can hand it over; if systemd holds it, use systemctl restart", err)
	}
	if dialErr != nil {
		return nil, err // what holds the address is no exporter
	}
	if !takeOver {
		owner.Close()
		return nil, fmt.Errorf("%w: %w", err, ErrInUse)
	}
	p, err := receive(owner)
	if err != nil {
		owner.Close()
		return nil, fmt.Errorf("take over %s: %w", address, err)
	}
	return p, nil
}

func (s *Set) newPort(ln *net.TCPListener) *port {
	successors, err := listenForSuccessors(successorsAddr(ln.Addr().(*net.TCPAddr)))
	if err != nil {
		s.log.Warn("No other process will be able to take over", "listener", ln.Addr().String(), "err", err)
	}
	return &port{tcp: ln, successors: successors}
}

func successorsAddr(addr *net.TCPAddr) *net.UnixAddr {
	if addr.IP.IsUnspecified() { // 0.0.0.0, :: and no host at all give one and the same socket
		addr = &net.TCPAddr{Port: addr.Port}
	}
	return &net.UnixAddr{Net: "unix", Name: "@shmetrics/" + addr.String()}
}

// Listeners returns a listener for each address.
func (s *Set) Listeners() (listeners []net.Listener) {
	for _, p := range s.ports {
		listeners = append(listeners, p.tcp)
	}
	return listeners
}

// HasPredecessor reports whether another process serves on any of the addresses until Commit.
func (s *Set) HasPredecessor() bool {
	return slices.ContainsFunc(s.ports, func(p *port) bool { return p.predecessor != nil })
}

// Commit says that this process is serving. It tells any predecessor to leave,
// and starts answering successors.
func (s *Set) Commit() {
	for _, p := range s.ports {
		if p.predecessor != nil {
			_, _ = p.predecessor.Write([]byte{0}) // fails if it has gone already
			p.predecessor.Close()
			s.log.Info("Took over from another exporter", "listener", p.tcp.Addr().String())
		}
		if p.successors != nil {
			go s.acceptSuccessors(p)
		}
	}
}

func (s *Set) acceptSuccessors(p *port) {
	for {
		successor, err := p.successors.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(time.Second) // out of descriptors
			continue
		}
		if err := p.handOver(successor); err != nil {
			s.log.Debug("A process asked for the listener and did not take over", "err", err)
			continue
		}
		s.markTaken()
		return
	}
}

// handOver sends the listeners, and waits until the successor says that it is
// serving. There is no deadline: a successor that has them may yet serve on them.
func (p *port) handOver(successor *net.UnixConn) error {
	defer successor.Close()
	if err := p.send(successor); err != nil {
		return err
	}
	_, err := successor.Read(make([]byte, 1))
	return err
}

// Taken is closed once a successor is serving on any of the addresses.
func (s *Set) Taken() <-chan struct{} { return s.taken }

// Close stops answering successors. If it comes before Commit, predecessors go on serving.
func (s *Set) Close() {
	for _, p := range s.ports {
		if p.successors != nil {
			p.successors.Close()
		}
		if p.predecessor != nil {
			p.predecessor.Close()
		}
	}
}
