// Privileged serves the metrics that workers count into shared segments, and
// has tools to look inside those and to change them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"

	"github.com/shmetrics/shmetrics/cmd/internal/buildinfo"
	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/internal/stopsignal"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/inspect"
)

// A command runs until it is done or ctx ends. paths maps each segment's name to its path.
type command func(ctx context.Context, paths map[string]string, logger *slog.Logger) error

// A script can tell a damaged segment from a check that could not run.
const (
	exitDamaged = 1
	exitFailed  = 2
)

func main() {
	buildinfo.Fill()
	app := kingpin.New("privileged", "Serves the metrics that workers count into a shmetrics segment, looks inside it, and changes it.").
		Version(version.Print("privileged")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	var segmentArgs segments
	app.Flag("segment", "Path of a shared segment, by default $SHMETRICS_SEGMENT or "+flagvalue.UsualSegment+". Repeatable. NAME becomes the label shmetrics_segment; with several segments it defaults to the file's name.").
		PlaceHolder("[NAME=]PATH").SetValue(&segmentArgs)
	logConfig := &promslog.Config{}
	promslogflag.AddFlags(app, logConfig)
	commands := map[string]command{
		"serve":  serveCommand(app.Command("serve", "Serve the metrics page and a status page.").Default()),
		"dump":   dumpCommand(app.Command("dump", "Print the metrics page.")),
		"check":  checkCommand(app.Command("check", "Look for damage. The exit status is 1 if there is any, and 2 if the check could not run.")),
		"top":    topCommand(app.Command("top", "Show what takes the room and what moves: live in a terminal, once in a pipe.")),
		"helper": helperCommand(app.Command("helper", "Serve and sweep one segment for libshmetrics, which starts this by itself.")),
		"delete": deleteCommand(app.Command("delete", "Delete a family's series, or the unused families.")),
		"limit":  limitCommand(app.Command("limit", "Set, show or clear a family's limit, which wins over the code's.")),
		"resize": resizeCommand(app.Command("resize", "Raise the size while workers run. With none attached, rebuild the file at any size.")),
	}
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], "-") {
		app.UsageTemplate(kingpin.LongHelpTemplate) // the usual one leaves out the default command's flags
	}
	name, err := app.Parse(os.Args[1:])
	if err != nil {
		fail(app, fmt.Errorf("%w, try --help", err))
	}
	paths, err := segmentArgs.byName()
	if err != nil {
		fail(app, err)
	}

	ctx, force := stopsignal.Notify()
	context.AfterFunc(force, func() { os.Exit(exitFailed) })
	logger := promslog.New(logConfig)
	err = commands[name](ctx, paths, logger)
	switch {
	case err == nil:
	case errors.Is(err, inspect.ErrFaults):
		os.Exit(exitDamaged)
	case name == "serve":
		logger.Error("Exiting", "err", err)
		os.Exit(exitFailed)
	default:
		fail(app, err)
	}
}

func fail(app *kingpin.Application, err error) {
	app.Errorf("%v", err)
	os.Exit(exitFailed)
}

// requirePositive makes a flag refuse zero and less.
func requirePositive[N ~int | ~int64](flag *kingpin.FlagClause, value *N) *kingpin.FlagClause {
	return flag.Action(func(*kingpin.ParseContext) error {
		if *value <= 0 {
			return fmt.Errorf("--%s must be positive, not %v", flag.Model().Name, *value)
		}
		return nil
	})
}
