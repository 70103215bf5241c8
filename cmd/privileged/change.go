package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/admin"
	"github.com/shmetrics/shmetrics/internal/schema"
)

func session(paths map[string]string) admin.Session {
	return admin.Session{Paths: paths, Out: os.Stdout, Progress: os.Stderr}
}

func deleteCommand(cmd *kingpin.CmdClause) command {
	var opts admin.DeleteOptions
	cmd.Arg("family", `The metric's name, or a selector such as 'requests_total{host="a"}'.`).StringVar(&opts.Family)
	cmd.Arg("matcher", "LABEL=VALUE, LABEL!=VALUE, LABEL=~REGEXP or LABEL!~REGEXP, as in PromQL. With none, every series goes.").StringsVar(&opts.Matchers)
	unused := cmd.Flag("unused", "Delete the families that no live worker has registered.").Bool()
	cmd.Flag("dry-run", "Say what would go, and delete nothing.").BoolVar(&opts.DryRun)
	cmd.Flag("force", "Delete what would be spared: a gauge's series that a live worker has a share in, all that a != or !~ selects when it excludes nothing, and with --unused every family when no worker is attached.").BoolVar(&opts.Force)
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		switch {
		case *unused && (opts.Family != "" || len(opts.Matchers) > 0):
			return errors.New("--unused takes no family and no matcher")
		case *unused:
			return session(paths).DeleteUnused(ctx, opts)
		case opts.Family == "":
			return errors.New("delete needs a family, or --unused")
		}
		return session(paths).Delete(ctx, opts)
	}
}

func limitCommand(cmd *kingpin.CmdClause) command {
	var limit schema.Limit
	family := cmd.Arg("family", "The metric's name.").Required().String()
	flagvalue.Count.Var(cmd.Flag("max-series", "Most series; more go to the overflow series. 0 lifts the code's limit.").
		PlaceHolder("N").IsSetByUser(&limit.HasMaxSeries), &limit.MaxSeries)
	flagvalue.Duration.Var(cmd.Flag("ttl", "Remove a series that has not been written for so long. 0 lifts the code's TTL.").
		PlaceHolder("DURATION").IsSetByUser(&limit.HasTTL), &limit.TTL)
	clearLimit := cmd.Flag("clear", "Go back to the code's settings.").Bool()
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		name := strings.TrimSpace(*family)
		switch {
		case limit.TTL < 0 || limit.TTL > schema.MaxTTL:
			return fmt.Errorf("--ttl must be from 0 to 20 years, not %v", limit.TTL)
		case *clearLimit && limit.IsSet():
			return errors.New("--clear does not go with --max-series or --ttl")
		case *clearLimit:
			return session(paths).ClearLimit(ctx, name)
		}
		return session(paths).SetLimit(ctx, name, limit)
	}
}

func resizeCommand(cmd *kingpin.CmdClause) command {
	var maxSize int64
	words := cmd.Arg("size", "The room for series, such as 64m or 1.5GiB.").Required().Strings()
	flagvalue.SegmentSize.Var(cmd.Flag("max-size", "In a rebuild, the most that the size can later be raised to while workers run. The default is four times the size.").
		PlaceHolder("SIZE"), &maxSize)
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		// "64 MiB" without quotes is two words.
		size, err := flagvalue.SegmentSize.Parse("SIZE", strings.Join(*words, " "))
		if err != nil {
			return err
		}
		if size == 0 {
			return errors.New("SIZE must be from 64KiB to 16GiB, such as 64m, not 0")
		}
		return session(paths).Resize(ctx, size, maxSize)
	}
}
