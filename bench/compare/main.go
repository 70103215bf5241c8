// Command compare runs shmetrics beside client_golang and VictoriaMetrics/metrics,
// interleaved, and prints the ratios as a Markdown table.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	only          = flag.String("only", "", "run only the rows that match this `regexp`")
	rounds        = flag.Int("rounds", 21, "most measurements of each contender, by turns")
	rowTime       = flag.Duration("row-time", 3*time.Second, "stop a row's rounds after this long, once it has five")
	fragmentedMiB = flag.Int64("fragmented-mib", 256, "size of the fragmented segment")
	idleWorker    = flag.String("idle-worker", "", "fill the -child segment with this `load` and then do nothing, for the idle rows")
	chartPath     = flag.String("chart", "", "draw the ratios to the peers into this SVG `file`")
	cpuProfile    = flag.String("cpuprofile", "", "write a profile to this `file`")
	childSegment  = flag.String("child", "", "increment a counter in this `segment`, for the row with two processes")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *idleWorker != "" {
		idleAsChild(*childSegment, idleLoad(*idleWorker))
		return
	}
	if *childSegment != "" {
		incrementAsChild(*childSegment)
		return
	}
	if *cpuProfile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*cpuProfile))))
		defer pprof.StopCPUProfile()
	}
	defer processScope.exit()
	wanted := must(regexp.Compile(*only))
	fmt.Printf("%s\n\n| Work | shmetrics | Against | Ratio (least–most) | Target |\n|---|---|---|---|---|\n", machine())
	var results []result
	for _, r := range slices.Concat(updateRows, kindRows, summaryRows, scrapeRows, sizeRows, churnRows, idleRows, exporterRows) {
		if wanted.MatchString(r.name) {
			for _, result := range r.run() {
				fmt.Println(result)
				results = append(results, result)
			}
		}
	}
	if *chartPath != "" {
		check(os.WriteFile(*chartPath, chart(results), 0o644))
	}
}

func check(err error) {
	if err != nil {
		panic(err) // unlike an exit, a panic runs the cleanups that remove segments
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
