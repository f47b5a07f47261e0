package generated

import (
	"bytes"
	"context"
	"fmt"
	"image/color"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A peerRow is the work, the peer, the ratio in bold, and its target.
var peerRow = regexp.MustCompile(`(?m)^\| ([^|]+) \| ([^|]+) \|[^|]+\| \*\*([\d.]+)\*\* \| ([\d.]+) or (more|less)`)

// peersPlot draws the table of peers in docs/performance.md.
func peersPlot(_ context.Context, repository fs.FS) (Files, error) {
	page, err := fs.ReadFile(repository, "docs/performance.md")
	if err != nil {
		return nil, err
	}
	var svg bytes.Buffer
	err = drawPeers(string(page), &svg)
	return Files{"docs/peers.svg": svg.Bytes()}, err
}

func drawPeers(page string, out io.Writer) error {
	var names []string
	var met, missed, targets plotter.XYs
	for _, cells := range slices.Backward(peerRow.FindAllStringSubmatch(page, -1)) {
		ratio, _ := strconv.ParseFloat(cells[3], 64)
		target, _ := strconv.ParseFloat(cells[4], 64)
		if cells[5] == "less" { // so that right is always better
			ratio, target = 1/ratio, 1/target
		}
		y := float64(len(names))
		names = append(names, fmt.Sprintf("%s (%s)", cells[1], cells[2]))
		targets = append(targets, plotter.XY{X: target, Y: y})
		if ratio >= target {
			met = append(met, plotter.XY{X: ratio, Y: y})
		} else {
			missed = append(missed, plotter.XY{X: ratio, Y: y})
		}
	}

	p := plot.New()
	p.NominalY(names...)
	p.Y.Label.Text = " "        // a margin
	p.Y.Padding = vg.Inch * 0.7 // a browser may use a wider font than the one measured
	p.Legend.Padding, p.Legend.XOffs, p.Legend.ThumbnailWidth = 4, -40, 30
	p.Add(plotter.NewGrid())
	for _, series := range []struct {
		name   string
		points plotter.XYs
		style  draw.GlyphStyle
	}{
		{
			name: "met", points: met, style: draw.GlyphStyle{
				Color: color.RGBA{R: 28, G: 126, B: 214, A: 255}, Radius: 5, Shape: draw.CircleGlyph{},
			},
		},
		{
			name: "missed", points: missed, style: draw.GlyphStyle{
				Color: color.RGBA{R: 217, G: 72, B: 15, A: 255}, Radius: 5, Shape: draw.CircleGlyph{},
			},
		},
		{
			name: "target", points: targets,
			style: draw.GlyphStyle{Color: color.Black, Radius: 4, Shape: draw.CrossGlyph{}},
		},
	} {
		scatter := &plotter.Scatter{XYs: series.points, GlyphStyle: series.style}
		p.Add(scatter)
		p.Legend.Add(series.name, scatter)
	}
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = "times better than the peer", plot.LogScale{}, plot.LogTicks{Prec: -1}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max, p.Legend.Top = min(p.X.Min/1.5, 0.1), p.X.Max*1.5, -0.5, p.Y.Max+0.5, true
	svg, err := p.WriterTo(10*vg.Inch, 3.5*vg.Inch, "svg")
	if err == nil {
		_, err = svg.WriteTo(out)
	}
	return err
}
