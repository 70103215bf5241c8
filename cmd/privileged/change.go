package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strconv"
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
	cmd.Flag("force", "Also delete a live gauge's series in which a live worker's share is not zero.").BoolVar(&opts.Force)
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		switch {
		case *unused && (opts.Family != "" || len(opts.Matchers) > 0 || opts.Force):
			return errors.New("--unused takes no family, no matcher and no --force")
		case *unused:
			return session(paths).DeleteUnused(ctx, opts.DryRun)
		case opts.Family == "":
			return errors.New("delete needs a family, or --unused")
		}
		return session(paths).Delete(ctx, opts)
	}
}

func limitCommand(cmd *kingpin.CmdClause) command {
	var limit schema.Limit
	family := cmd.Arg("family", "The metric's name.").Required().String()
	maxSeries := cmd.Flag("max-series", "Most series; more go to the overflow series. 0 lifts the code's limit.").
		PlaceHolder("N").IsSetByUser(&limit.HasMaxSeries).String()
	flagvalue.Duration(cmd.Flag("ttl", "Remove a series that has not been written for so long. 0 lifts the code's TTL.").
		PlaceHolder("DURATION").IsSetByUser(&limit.HasTTL), &limit.TTL)
	clearLimit := cmd.Flag("clear", "Go back to the code's settings.").Bool()
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) (err error) {
		if limit.HasMaxSeries {
			limit.MaxSeries, err = parseMaxSeries(*maxSeries)
		}
		name := strings.TrimSpace(*family)
		switch {
		case err != nil:
			return err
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

// parseMaxSeries also reads a number as top prints it, with commas.
func parseMaxSeries(text string) (int, error) {
	n, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(text), ",", ""), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("--max-series must be a whole number from 0 to %d, such as 10000, not %q", math.MaxInt32, text)
	}
	return int(n), nil
}

func resizeCommand(cmd *kingpin.CmdClause) command {
	var maxSize int64
	words := cmd.Arg("size", "The room for series, such as 64m or 1.5GiB.").Required().Strings()
	cmd.Flag("max-size", "In a rebuild, the most that the size can later be raised to while workers run. The default is four times the size.").
		PlaceHolder("SIZE").SetValue(flagvalue.SegmentSize("--max-size", &maxSize))
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		var size int64
		// "64 MiB" without quotes is two words.
		if err := flagvalue.SegmentSize("SIZE", &size).Set(strings.Join(*words, " ")); err != nil {
			return err
		}
		if size == 0 {
			return errors.New("SIZE must be from 64KiB to 16GiB, such as 64m, not 0")
		}
		return session(paths).Resize(ctx, size, maxSize)
	}
}
