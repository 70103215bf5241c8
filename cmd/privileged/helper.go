package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/alecthomas/kingpin/v2"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/helper"
)

func helperCommand(cmd *kingpin.CmdClause) command {
	adopt := cmd.Flag("adopt", "Only check a file from an earlier boot, and keep it or set it aside.").Bool()
	sweep := cmd.Flag("sweep", "Only sweep once.").Bool()
	var opts helper.Options
	flagvalue.Duration.Var(requirePositive(cmd.Flag("linger", "How long to go on after the last worker has gone."), &opts.Linger).Default("10s"), &opts.Linger)
	cmd.Flag("replace", "Take over from the helper on this socket, if that is of another version or does not answer.").
		PlaceHolder("SOCKET").IsSetByUser(&opts.Replace).StringVar(&opts.RivalSocket)
	return func(ctx context.Context, paths map[string]string, logger *slog.Logger) error {
		path, single := paths[""]
		if !single {
			return errors.New("a helper takes one --segment, without a name")
		}
		if *adopt {
			return helper.Adopt(path)
		}
		if *sweep {
			return helper.Sweep(ctx, path)
		}
		keepHeapSmall()
		return helper.Run(ctx, path, opts, logger)
	}
}
