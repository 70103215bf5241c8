package privilege

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	root, err := Lookup("root:4242")
	if err != nil {
		t.Fatal(err)
	}
	if root.UID != 0 {
		t.Errorf("root:4242 has the user %d", root.UID)
	}
	if root.GID != 4242 {
		t.Errorf("root:4242 has the group %d", root.GID)
	}
	unlisted, err := Lookup("3999999999:root")
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(unlisted, Account{UID: 3999999999}) {
		t.Errorf("a user without an entry is %+v", unlisted)
	}
	for spec, want := range map[string]string{
		"no-such-user":       "unknown user no-such-user",
		"root:no-such-group": "unknown group no-such-group",
		"3999999999":         "3999999999:3999999999",
		"4294967295:1":       "unknown user", // would leave root as it is
		"-1:1":               "unknown user",
		"root:":              "unknown group",
	} {
		_, err := Lookup(spec)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", spec, err, want)
		}
	}
}
