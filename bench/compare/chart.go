package main

import (
	"fmt"
	"html"
	"math"
	"slices"
)

// chart draws how many times faster than each peer we are, on a logarithmic axis.
func chart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool {
		isPeer := r.against.name == clientGolang || r.against.name == victoria
		return r.against.ceiling != 0 || !isPeer
	})
	// In pixels.
	const (
		top       = 64
		rowHeight = 22
		parityX   = 400 // where the ratio is 1
		perDecade = 160
	)
	x := func(ratio float64) float64 { return parityX + perDecade*math.Log10(ratio) }
	colours := map[string]string{clientGolang: "#2a6fbb", victoria: "#d9822b"}
	bottom := top + rowHeight*len(results)
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="860" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="24" font-size="15" font-weight="bold">How many times faster than in-process libraries</text>
<text x="16" y="44"><tspan fill="%s">■ against %s</tspan> <tspan dx="12" fill="%s">■ against %s</tspan> <tspan dx="12">— least to most of the rounds</tspan></text>
`, bottom+32, colours[clientGolang], clientGolang, colours[victoria], victoria)
	for _, tick := range []float64{0.5, 1, 2, 5, 10, 20, 50, 100, 200} {
		svg = fmt.Appendf(svg, `<path d="M%.1f %d V%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]v×</text>`+"\n", x(tick), top-6, bottom, bottom+16, tick)
	}
	for i, r := range results {
		y := top + rowHeight*i
		ratio := median(r.ratios)
		most := slices.Max(r.ratios)
		if i == 0 || results[i-1].work != r.work {
			svg = fmt.Appendf(svg, `<text x="16" y="%d">%s</text>`, y+12, html.EscapeString(r.work))
		}
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="16" fill="%s"/><path d="M%.1f %d H%.1f" stroke="black"/><text x="%.1f" y="%d">%.3g×</text>`+"\n",
			min(x(ratio), parityX), y, math.Abs(x(ratio)-parityX), colours[r.against.name], x(r.ratios[0]), y+8, x(most), max(x(most), parityX)+6, y+12, ratio)
	}
	return append(svg, "</svg>\n"...)
}
