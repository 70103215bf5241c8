package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/privilege"
)

// becomeUser drops privileges, and warns of segments that the user may not open.
func becomeUser(user string, paths map[string]string, logger *slog.Logger) error {
	account, err := privilege.Lookup(user)
	if err == nil {
		err = account.Become()
	}
	if err != nil {
		return fmt.Errorf("--user %s: %w", user, err)
	}
	logger.Info("Dropped privileges", "uid", account.UID, "gid", account.GID)
	for _, path := range paths {
		if errors.Is(privilege.CanRead(path), fs.ErrPermission) {
			logger.Warn("This user may not open the segment, and so could not follow a new one; create it with a group that the user is in",
				"user", user, "path", path)
		}
	}
	return nil
}
