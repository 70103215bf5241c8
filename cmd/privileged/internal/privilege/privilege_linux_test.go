package privilege

import (
	"reflect"
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	if a, err := Lookup("root:4242"); err != nil || a.UID != 0 || a.GID != 4242 {
		t.Errorf("root:4242 is %+v, %v", a, err)
	}
	if a, err := Lookup("3999999999:root"); err != nil || !reflect.DeepEqual(a, Account{UID: 3999999999}) {
		t.Errorf("a user without an entry is %+v, %v", a, err)
	}
	for spec, want := range map[string]string{
		"no-such-user":       "unknown user no-such-user",
		"root:no-such-group": "unknown group no-such-group",
		"3999999999":         "3999999999:3999999999",
		"4294967295:1":       "unknown user", // would leave root as it is
		"-1:1":               "unknown user",
		"root:":              "unknown group",
	} {
		if _, err := Lookup(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", spec, err, want)
		}
	}
}
