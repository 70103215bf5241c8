package compat

import (
	"regexp"
	"strings"
	"testing"
)

func TestNoFlagIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"worker", "privileged"} {
		t.Run(name, func(t *testing.T) {
			wantNothingLost(t, name, flagFacts(t, lastRelease.command(t, name)), flagFacts(t, current.command(t, name)))
		})
	}
}

var (
	commandLine = regexp.MustCompile(`^([a-z-]+)( [\[<].*)?$`)
	flagLine    = regexp.MustCompile(`^ {2,10}(?:(-\w), )?--(?:\[no-\])?([\w.-]+)(?:=(\S+))?( \.\.\.)?`)
	placeholder = regexp.MustCompile(`^[^a-z0-9"]+$`)
	// A placeholder hides a flag's default, which the flag's help then names.
	defaultInHelp = regexp.MustCompile(`/dev/shm/[\w/-]+|\b0[0-7]{3}\b`)
)

// flagFacts reads a binary's subcommands, documented flags and their defaults from its help.
func flagFacts(t *testing.T, binary string) []string {
	help := mustRun(t, "env", "COLUMNS=10000", binary, "--help-long") // so wide that no line wraps
	documented := releasedManual(t)
	var facts []string
	scope := "global"
	for _, line := range strings.Split(help, "\n") {
		if match := commandLine.FindStringSubmatch(line); match != nil {
			scope = match[1]
			facts = append(facts, "command "+scope)
		}
		match := flagLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		short, name, value, repeatable := match[1], match[2], match[3], match[4]
		if !documented.shows("--"+name) && !documented.shows("--no-"+name) {
			continue
		}
		flag := scope + " flag --" + name
		if value == "" {
			facts = append(facts, flag+" is a switch")
		} else {
			facts = append(facts, flag+" takes a value")
		}
		if placeholder.MatchString(value) {
			for _, named := range defaultInHelp.FindAllString(line, -1) {
				facts = append(facts, flag+" defaults to "+named)
			}
		} else if value != "" {
			facts = append(facts, flag+" defaults to "+strings.Trim(value, `"`))
		}
		if short != "" {
			facts = append(facts, flag+" is also "+short)
		}
		if repeatable != "" {
			facts = append(facts, flag+" is repeatable")
		}
	}
	return facts
}
