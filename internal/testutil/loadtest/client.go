package loadtest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// A client speaks HTTP/1.1 on a bare connection. It trusts the connection
// until a response says "Connection: close": it does not look whether the
// server hung up while it was idle.
type client struct {
	config  Config
	conn    net.Conn
	reader  *bufio.Reader
	request []byte
}

func (c *client) do(n int) error {
	if c.conn == nil {
		conn, err := net.DialTimeout("tcp", c.config.Addr, c.config.Timeout)
		if err != nil {
			return err
		}
		c.conn = conn
		c.reader = bufio.NewReader(conn)
	}
	reusable, err := c.exchange(n)
	if !reusable {
		c.disconnect()
	}
	return err
}

// exchange sends the nth request and reads its response. It reports whether the connection can take another.
func (c *client) exchange(n int) (reusable bool, err error) {
	if err := c.conn.SetDeadline(time.Now().Add(c.config.Timeout)); err != nil {
		return false, err
	}
	c.request = c.appendRequest(c.request[:0], n)
	if _, err := c.conn.Write(c.request); err != nil {
		return false, err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return false, err
	}
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("status %s", resp.Status)
	}
	return !resp.Close && !c.config.NoKeepAlive, err
}

func (c *client) appendRequest(b []byte, n int) []byte {
	method := http.MethodGet
	path := "/"
	if len(c.config.Body) > 0 {
		method = http.MethodPost
	}
	if c.config.Path != nil {
		path = c.config.Path(n)
	}
	b = fmt.Appendf(b, "%s %s HTTP/1.1\r\nHost: %s\r\n", method, path, c.config.Addr)
	if len(c.config.Body) > 0 {
		b = fmt.Appendf(b, "Content-Length: %d\r\n", len(c.config.Body))
	}
	if c.config.NoKeepAlive {
		b = append(b, "Connection: close\r\n"...)
	}
	b = append(b, "\r\n"...)
	return append(b, c.config.Body...)
}

func (c *client) disconnect() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
