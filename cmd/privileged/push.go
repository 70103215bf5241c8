package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/config"
	"go.yaml.in/yaml/v2"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/labeltext"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/yamlerror"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/push"
)

type pushFlags struct {
	urls, configFiles []string
	opts              push.Options
}

func addPushFlags(cmd *kingpin.CmdClause) *pushFlags {
	f := &pushFlags{opts: push.Options{Labels: map[string]string{}}}
	cmd.Flag("push.url", "Remote write endpoint to push to, such as http://localhost:9090/api/v1/write. Repeatable.").
		PlaceHolder("URL").StringsVar(&f.urls)
	flagvalue.Path.ListVar(cmd.Flag("push.config.file", "YAML file of TLS settings, credentials and headers, in Prometheus's HTTP client format. Give one for all URLs, or one for each in their order.").
		PlaceHolder("FILE"), &f.configFiles)
	cmd.Flag("push.label", "Label for each pushed series that has none of that name. Repeatable. job=shmetrics and instance=HOSTNAME are added unless set; an empty value removes one.").
		PlaceHolder("NAME=VALUE").SetValue(pushLabels(f.opts.Labels))
	flagvalue.Duration.Var(requirePositive(cmd.Flag("push.interval", "Time between pushes."), &f.opts.Interval).
		Default("15s"), &f.opts.Interval)
	flagvalue.Duration.Var(requirePositive(cmd.Flag("push.timeout", "Time after which a request is cancelled and retried."), &f.opts.Timeout).
		Default("30s"), &f.opts.Timeout)
	flagvalue.Count.Var(requirePositive(cmd.Flag("push.shards", "Requests that each URL may have under way, from 1 to 64."), &f.opts.Shards).
		Default("4"), &f.opts.Shards)
	return f
}

// pushLabels is the value of --push.label.
type pushLabels map[string]string

func (pushLabels) IsCumulative() bool { return true }
func (pushLabels) String() string     { return "" }

// anotherLabel finds the env=b of "job=a env=b".
var anotherLabel = regexp.MustCompile(`[\s;]\w+=`)

// Set adds NAME=VALUE, or several of those with commas between them.
func (labels pushLabels) Set(arg string) error {
	pairs, err := labeltext.Parse(arg)
	if err != nil {
		return fmt.Errorf("--push.label %q: %w", arg, err)
	}
	for _, p := range pairs {
		if p.Operator != "=" || !p.Quoted && anotherLabel.MatchString(p.Value) {
			return fmt.Errorf(`--push.label must be like job=a or job=a,note="b c=d", not %q`, arg)
		}
		labels[p.Label] = p.Value
	}
	return nil
}

// start starts pushing. Without --push.url it returns a nil Pusher, which is
// valid and has no targets.
func (f *pushFlags) start(exp *exporter.Exporter, hasPredecessor bool, log *slog.Logger) (*push.Pusher, error) {
	if len(f.urls) == 0 {
		if len(f.configFiles)+len(f.opts.Labels) > 0 {
			return nil, errors.New("--push.config.file and --push.label need a --push.url")
		}
		return nil, nil
	}
	targets, err := f.targets()
	if err != nil {
		return nil, err
	}
	f.opts.Logger = log
	f.opts.FailOnCollision = !hasPredecessor
	return push.Start(exp, targets, f.opts)
}

func (f *pushFlags) targets() (_ []push.Target, err error) {
	files := len(f.configFiles)
	if files > 1 && files != len(f.urls) {
		return nil, fmt.Errorf("give --push.config.file once, or once for each --push.url, not %d times for %d", files, len(f.urls))
	}
	targets := make([]push.Target, len(f.urls))
	for i, url := range f.urls {
		targets[i].URL = url
		if files == 0 {
			continue
		}
		file := f.configFiles[i%files] // a single file serves every URL
		if file == "" {
			continue
		}
		if targets[i].HTTP, err = loadPushConfig(file); err != nil {
			return nil, fmt.Errorf("--push.config.file: %w", err)
		}
	}
	return targets, nil
}

func loadPushConfig(path string) (*config.HTTPClientConfig, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadHTTPConfig(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, yamlerror.WithoutSecrets(err, text))
	}
	if err := requireValues(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cfg.SetDirectory(filepath.Dir(path))
	return cfg, nil
}

// requireValues refuses a file that a template has left empty, or with an empty section.
// Pushes would go without the credentials or the tenant that were meant.
func requireValues(text []byte) error {
	var settings yaml.MapSlice
	_ = yaml.Unmarshal(text, &settings) // it has been read once
	if len(settings) == 0 {
		return errors.New("the file has no settings")
	}
	for _, setting := range settings {
		if setting.Value == nil {
			return fmt.Errorf("%v has nothing under it", setting.Key)
		}
	}
	return nil
}
