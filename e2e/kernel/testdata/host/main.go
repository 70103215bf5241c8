// Host embeds package kernel as the privileged process does, for tests that
// need a process of its own. It watches its own port.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"runtime"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shmetrics/shmetrics/exporter/kernel"
)

func main() {
	uid := flag.Int("uid", 0, "Change to this user and group after dropping capabilities.")
	flag.Parse()
	for range 8 { // threads that hold the capabilities from before the drop
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			close(locked)
			select {}
		}()
		<-locked
	}

	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	ports, err := kernel.Open(kernel.Options{Ports: []uint16{uint16(ln.Addr().(*net.TCPAddr).Port)}, SocketWait: true})
	check(err)
	check(kernel.DropCapabilities())
	if *uid != 0 {
		check(syscall.Setgroups(nil))
		check(syscall.Setgid(*uid))
		check(syscall.Setuid(*uid))
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(ports)
	log.Println("listening on", ln.Addr())
	check(http.Serve(ln, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
