package nginxtest

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

var luaModules = []string{"/usr/lib/nginx/modules/ndk_http_module.so", "/usr/lib/nginx/modules/ngx_http_lua_module.so"}

// RequireLua skips the test without nginx and its Lua module, or fails it under CI=true.
func RequireLua(t testing.TB) {
	t.Helper()
	proctest.Require(t, "nginx")
	for _, module := range luaModules {
		if _, err := os.Stat(module); err != nil {
			proctest.Missing(t, "libnginx-mod-http-lua is not installed: "+err.Error())
		}
	}
}

// WithLua returns a configuration whose Lua finds its modules in a folder, such as Install's.
func WithLua(t testing.TB, folder, http string) Config {
	t.Helper()
	RequireLua(t)
	config := Config{HTTP: fmt.Sprintf("lua_package_path '%s/?.lua;;';\n%s", folder, http)}
	for _, module := range luaModules {
		config.Main += "load_module " + module + ";"
	}
	return config
}

// Install returns a new copy of what "make nginx" builds, where any user can read it.
// Like a plain copy of the files, it leaves the helper without its execute bit.
func Install(t testing.TB) string {
	t.Helper()
	return install(t, "nginx", "NGINX_OUT")
}

// install copies the files that a target of make puts in the folder that a variable names.
func install(t testing.TB, target, variable string) string {
	t.Helper()
	proctest.Require(t, "gcc")
	built := proctest.Make(t, target, variable+"="+proctest.Out, "GOFLAGS=-buildvcs=false "+os.Getenv("GOFLAGS"))
	folder := tempDir(t, "", 0o755)
	entries, err := os.ReadDir(built)
	must(t, err)
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(built, entry.Name()))
		must(t, err)
		WriteFile(t, filepath.Join(folder, entry.Name()), content)
	}
	return folder
}

// WriteFile writes a file that any user can read, whatever the umask.
func WriteFile(t testing.TB, path string, content []byte) {
	t.Helper()
	must(t, os.WriteFile(path, content, 0o644))
	must(t, os.Chmod(path, 0o644))
}

// SegmentPath returns a place on tmpfs where workers of any user can create a segment.
func SegmentPath(t testing.TB) string {
	t.Helper()
	segment := filepath.Join(tempDir(t, "/dev/shm", 0o777|os.ModeSticky), "segment")
	t.Cleanup(func() { StopHelper(t, segment, syscall.SIGTERM) })
	return segment
}

// tempDir is for workers that run as nobody, who cannot enter t.TempDir.
func tempDir(t testing.TB, parent string, mode os.FileMode) string {
	dir, err := os.MkdirTemp(parent, "shmetrics-nginx")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, mode))
	return dir
}
