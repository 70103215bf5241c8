package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestAReleasedLuaConfigurationSurvivesAnUpgradeAndARollback(t *testing.T) {
	nginxtest.RequireLua(t)
	forEachRelease(t, func(t *testing.T, released *version) {
		template, err := os.ReadFile("testdata/nginx.conf")
		testseg.NoError(t, err)
		segment := nginxtest.SegmentPath(t)
		address := proctest.FreeAddr(t)
		httpBlock := strings.NewReplacer("@SEGMENT@", segment, "@ADDRESS@", address).Replace(string(template))

		var server *nginxtest.Server
		for i, v := range []*version{released, current, released} {
			config := nginxtest.WithLua(t, install(t, v), httpBlock)
			if server == nil {
				server = nginxtest.Start(t, config)
			} else {
				server.Reload(config)
			}
			get(t, "http://"+address+"/count", "")
			for _, path := range []string{"/collect", "/metric_data"} {
				body, _ := get(t, "http://"+address+path, "")
				wantHostPage(t, "request with the library of "+v.name+" and "+path, pagetest.Must(t, body), i+1)
			}
			mustRun(t, released.command(t, "privileged"), "check", "--segment", segment)
			mustRun(t, current.command(t, "privileged"), "check", "--segment", segment)
		}
	})
}

// install copies a version's library to where nginx's workers, which may run as nobody, can read it.
func install(t *testing.T, v *version) string {
	built := v.library(t)
	folder, err := os.MkdirTemp("", "shmetrics-compat")
	testseg.NoError(t, err)
	t.Cleanup(func() { testseg.NoError(t, os.RemoveAll(folder)) })
	testseg.NoError(t, os.Chmod(folder, 0o755))
	entries, err := os.ReadDir(built)
	testseg.NoError(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(built, entry.Name()))
		testseg.NoError(t, err)
		nginxtest.WriteFile(t, filepath.Join(folder, entry.Name()), content)
	}
	return folder
}
