package nginxtest

import (
	"os"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// InstallModule is Install for what "make nginx-module" builds. Without
// nginx and nginx-dev it skips the test, or fails it under CI=true.
func InstallModule(t testing.TB) string {
	t.Helper()
	proctest.Require(t, "nginx")
	if _, err := os.Stat("/usr/share/nginx/src/conf_flags"); err != nil {
		proctest.Missing(t, "nginx-dev is not installed: "+err.Error())
	}
	return install(t, "nginx-module", "NGINX_MODULE_OUT")
}

// WithModule returns the configuration with the native module loaded from a folder, such as InstallModule's.
func (c Config) WithModule(folder string) Config {
	c.Main = "load_module " + folder + "/ngx_http_shmetrics_module.so;" + c.Main
	return c
}
