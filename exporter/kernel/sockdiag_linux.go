package kernel

import (
	"encoding/binary"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	tcpListen         = 10 // TCP_LISTEN
	inetDiagSkMeminfo = 7  // INET_DIAG_SKMEMINFO
)

// diagSocketID is struct inet_diag_sockid of sock_diag(7).
type diagSocketID struct {
	LocalPort [2]byte  // big-endian
	_         [38]byte // remote port, addresses, interface
	Cookie    uint64   // unique until reboot
}

// diagRequest is struct inet_diag_req_v2.
type diagRequest struct {
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	_                               diagSocketID
}

// diagReply is struct inet_diag_msg, as filled in for a listener.
type diagReply struct {
	_            [4]byte // family, state, timer, retransmits
	ID           diagSocketID
	_            uint32 // expires
	Depth, Limit uint32
	_            [2]uint32 // uid, inode
}

// A listener is one listening TCP socket.
type listener struct {
	cookie              uint64
	port                uint16
	depth, limit, drops uint32
}

// listListeners asks for listeners alone, so that its cost does not grow with
// the number of connections.
func listListeners() ([]listener, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var listeners []listener
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		replies, err := dumpListeners(conn, family)
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			l, err := parseListener(reply.Data)
			if err != nil {
				return nil, fmt.Errorf("sock_diag reply: %w", err)
			}
			listeners = append(listeners, l)
		}
	}
	return listeners, nil
}

func dumpListeners(conn *netlink.Conn, family uint8) ([]netlink.Message, error) {
	request, err := binary.Append(nil, binary.NativeEndian, diagRequest{
		Family:     family,
		Protocol:   unix.IPPROTO_TCP,
		Extensions: 1 << (inetDiagSkMeminfo - 1),
		States:     1 << tcpListen,
	})
	if err != nil {
		return nil, err
	}
	return conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump},
		Data:   request,
	})
}

func parseListener(data []byte) (listener, error) {
	var reply diagReply
	n, err := binary.Decode(data, binary.NativeEndian, &reply)
	if err != nil {
		return listener{}, err
	}
	attrs, err := netlink.NewAttributeDecoder(data[n:])
	if err != nil {
		return listener{}, err
	}
	var meminfo [unix.SK_MEMINFO_DROPS + 1]uint32
	for attrs.Next() {
		if attrs.Type() == inetDiagSkMeminfo {
			attrs.Do(func(b []byte) error {
				_, err := binary.Decode(b, binary.NativeEndian, &meminfo)
				return err
			})
		}
	}
	return listener{
		cookie: reply.ID.Cookie,
		port:   binary.BigEndian.Uint16(reply.ID.LocalPort[:]),
		depth:  reply.Depth,
		limit:  reply.Limit,
		drops:  meminfo[unix.SK_MEMINFO_DROPS],
	}, attrs.Err()
}
