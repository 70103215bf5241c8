package dist

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const moduleLink = "/etc/nginx/modules-enabled/50-mod-http-shmetrics.conf"

func TestTheModulesPackageRunsTheManualsExample(t *testing.T) {
	forEach(t, []artifact{nginxModule}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			install(t, deb.current(t))
			install(t, a.current(t))
			addr := proctest.FreeAddr(t)
			example := strings.Replace(exampleWith(t, "nginx.md", "shmetrics on;"), "127.0.0.1:9145", addr, 1)
			shopAddr := proctest.FreeAddr(t)
			t.Cleanup(func() { nginxtest.StopHelper(t, "/dev/shm/nginx", syscall.SIGTERM) })
			nginxtest.Start(t, nginxtest.Config{
				// The tests' nginx has a prefix of its own, and Debian's has /usr/lib/nginx/modules under its prefix.
				Main: strings.Replace(read(t, moduleLink), "modules/", "/usr/share/nginx/modules/", 1),
				HTTP: example + "server { listen " + shopAddr + "; server_name shop; return 200; }",
			})

			get(t, "http://"+shopAddr)

			proctest.Eventually(t, func() error {
				return wantLine(get(t, "http://"+addr+"/metrics"), `nginx_http_requests_total{server="shop",status="200"} 1`)
			})
		})
	})
}

func wantLine(page, line string) error {
	if !strings.Contains(page, "\n"+line+"\n") {
		return fmt.Errorf("the page lacks %s:\n%s", line, page)
	}
	return nil
}

func isModuleEnabled() bool {
	_, err := os.Lstat(moduleLink)
	return err == nil
}

func TestTheModulesPackageEnablesItAsDebiansModulesDo(t *testing.T) {
	forEach(t, []artifact{nginxModule}, func(t *testing.T, a artifact) {
		onCopyOfMachine(t, func() {
			install(t, deb.current(t))
			install(t, a.current(t))
			expect.Contains(t, run(t, "nginx", "-T"), "ngx_http_shmetrics_module.so")

			run(t, "dpkg", "--remove", "libnginx-mod-http-shmetrics")
			expect.NotContains(t, run(t, "nginx", "-T"), "shmetrics")

			install(t, a.current(t))
			expect.Equal(t, isModuleEnabled(), true)

			expect.NoError(t, os.Remove(moduleLink))
			install(t, a.current(t))
			expect.Equal(t, isModuleEnabled(), false)

			run(t, "dpkg", "--purge", "libnginx-mod-http-shmetrics")
			expect.Equal(t, run(t, "find", "/etc/nginx", "/usr/lib/nginx", "/usr/share/nginx", "-name", "*shmetrics*"), "")
		})
	})
}
