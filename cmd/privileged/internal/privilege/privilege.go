// Package privilege changes the whole process to another user, for good.
package privilege

import (
	"fmt"
	"os/user"
	"strconv"
	"strings"
)

// An Account is the user and groups to change to.
type Account struct {
	UID, GID int
	Groups   []int // supplementary
}

// Lookup finds USER or USER:GROUP, each a name or a number. A number needs no
// entry in the system's files, but a user without one needs a GROUP.
func Lookup(spec string) (a Account, err error) {
	name, group, hasGroup := strings.Cut(spec, ":")
	find := user.Lookup
	uid, numeric := parseID(name)
	if numeric {
		find = user.LookupId
	}
	u, err := find(name)
	switch {
	case err == nil:
		if a, err = accountOf(u); err != nil {
			return a, fmt.Errorf("user %s: %w", name, err)
		}
	case numeric && hasGroup:
		a.UID = uid
	case numeric:
		return a, fmt.Errorf("%w, so name its group too, as in %s:%[2]s", err, name)
	default:
		return a, err
	}
	if !hasGroup {
		return a, nil
	}
	a.GID, err = lookupGroup(group)
	return a, err
}

// parseID parses a user or group id. It refuses 2³²−1, which the kernel takes for "no change".
func parseID(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return int(n), err == nil && n != 1<<32-1
}

func accountOf(u *user.User) (Account, error) {
	groups, err := u.GroupIds()
	if err != nil {
		return Account{}, err
	}
	var ids []int
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, ok := parseID(text)
		if !ok {
			return Account{}, fmt.Errorf("the id %q is not a number", text)
		}
		ids = append(ids, id)
	}
	return Account{UID: ids[0], GID: ids[1], Groups: ids[2:]}, nil
}

func lookupGroup(name string) (int, error) {
	if gid, ok := parseID(name); ok {
		return gid, nil
	}
	g, err := user.LookupGroup(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(g.Gid)
}
