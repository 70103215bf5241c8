package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	"golang.org/x/term"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/inspect"
	"github.com/shmetrics/shmetrics/exporter"
)

func onTerminal() bool { return term.IsTerminal(int(os.Stdout.Fd())) }

func addCreatedLinesFlag(cmd *kingpin.CmdClause, opts *exporter.Options) {
	cmd.Flag("created-lines", "Add _created lines to OpenMetrics.").BoolVar(&opts.CreatedLines)
}

func dumpCommand(cmd *kingpin.CmdClause) command {
	formats := map[string]exporter.Format{"text": exporter.Text, "openmetrics": exporter.OpenMetrics, "protobuf": exporter.Protobuf}
	format := cmd.Flag("format", "One of text, openmetrics and protobuf.").Default("text").Enum("text", "openmetrics", "protobuf")
	names := cmd.Arg("name", "Families to print, by default all.").Strings()
	opts := exporter.Options{ReadOnly: true}
	addCreatedLinesFlag(cmd, &opts)
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		if err := inspect.Require(paths); err != nil {
			return err
		}
		warnLevel := promslog.NewLevel()
		_ = warnLevel.Set("warn")
		opts.Logger = promslog.New(&promslog.Config{Level: warnLevel})
		exp, err := openExporter(paths, opts)
		if err != nil {
			return err
		}
		defer exp.Close()
		return inspect.Dump(ctx, os.Stdout, onTerminal(), exp, formats[*format], *names)
	}
}

func checkCommand(cmd *kingpin.CmdClause) command {
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		return inspect.Check(ctx, os.Stdout, paths, *asJSON)
	}
}

func topCommand(cmd *kingpin.CmdClause) command {
	var opts inspect.TopOptions
	cmd.Flag("json", "Print JSON, once, with every family.").BoolVar(&opts.JSON)
	once := cmd.Flag("once", "Print once, in a terminal too.").Bool()
	flagvalue.Duration.Var(requirePositive(cmd.Flag("interval", "Time over which rates are measured."), &opts.Interval).Default("1s"), &opts.Interval)
	flagvalue.Count.Var(requirePositive(cmd.Flag("limit", "Most rows in a table."), &opts.Limit).Default("20"), &opts.Limit)
	return func(ctx context.Context, paths map[string]string, _ *slog.Logger) error {
		if opts.JSON || *once || !onTerminal() {
			return inspect.Top(ctx, os.Stdout, paths, opts)
		}
		if err := inspect.Require(paths); err != nil {
			return err
		}
		return inspect.Live(ctx, os.Stdin, os.Stdout, paths, opts)
	}
}
