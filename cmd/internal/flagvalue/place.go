package flagvalue

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
)

var (
	// Path reads a file's path. It expands a leading ~, which a shell leaves alone in --flag=~/file.
	Path Parser[string] = parsePath
	// Address reads an address to listen on. A port alone is on the loopback interface.
	Address Parser[string] = parseAddress
	// Ports reads a TCP port, or several with commas between them.
	Ports Parser[[]uint16] = parsePorts
)

// UsualSegment is the segment's path where nothing else names one.
const UsualSegment = "/dev/shm/shmetrics"

// DefaultSegment returns the path for a command that was given no --segment, for Path to read.
func DefaultSegment() string { return cmp.Or(clean(os.Getenv("SHMETRICS_SEGMENT")), UsualSegment) }

func parsePath(text string) (string, error) {
	path := unquoted(strings.TrimRight(text, "\r\n"))
	afterTilde, inHome := strings.CutPrefix(path, "~")
	name, rest, hasFolder := strings.Cut(afterTilde, "/")
	if !inHome || !hasFolder {
		return path, nil
	}
	home, err := homeOf(name)
	if err != nil {
		return "", fmt.Errorf("a path without ~ (%w)", err)
	}
	return home + "/" + rest, nil
}

func homeOf(name string) (string, error) {
	if name == "" {
		return os.UserHomeDir()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}

func parseAddress(text string) (string, error) {
	address := clean(text)
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return net.JoinHostPort("127.0.0.1", address), nil
	}
	// With no port after its colon, an address would get a random one.
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
		return "", errors.New("PORT, HOST:PORT, or :PORT for every interface")
	}
	return address, nil
}

func parsePorts(text string) (ports []uint16, _ error) {
	for word := range strings.SplitSeq(clean(text), ",") {
		port, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(word), ":"), 10, 16)
		if err != nil {
			return nil, errors.New("a port such as 443, or ports such as 80,443")
		}
		ports = append(ports, uint16(port))
	}
	return ports, nil
}
