// Spectra and decays, of a voxel or a region.

const meanCurve = (curves) => curves[0].map((_, i) => mean(curves.map((curve) => curve[i])));
const measuredDecay = ({ fitted, residual }, row) => {
  const rest = residual(row);
  return fitted(row).map((value, echo) => value + rest[echo]);
};
const t2Axis = { low: data.t2_ms[0], high: data.t2_ms.at(-1), log: true };
const WINDOW_COLOURS = ["#e8a33d", "#ffffff", "#4aa3e8"];
const ITEM = data.image ? "voxel" : "decay";

// Axes for spectra of up to `peak`, over the windows. `below` is room for a key.
function spectrumPlot(label, peak, top, below = 0) {
  const root = drawing(460, 225 + below, label), high = 1.05 * Math.max(peak, 0.01);
  const plot = new Plot(root, [50, top, 446, 190], { ...t2Axis, title: "T2 (ms)" }, { low: 0, high, count: 4, title: "Fraction" });
  const edges = [t2Axis.low, ...data.windows.map(({ up_to_ms }) => Math.min(Math.max(up_to_ms, t2Axis.low), t2Axis.high))];
  data.windows.forEach(({ name }, i) => {
    const [from, to] = [plot.x(edges[i]), plot.x(edges[i + 1])];
    plot.box(edges[i], edges[i + 1], 0, high, { fill: WINDOW_COLOURS[i % WINDOW_COLOURS.length], opacity: 0.13 });
    if (to - from > 5 * name.length) plot.text((from + to) / 2, top - 5, name);
  });
  return { root, plot, high };
}

// `voxels` are drawn faintly behind their mean, `spectrum`. `ofMeanDecay` is the fit of their mean decay.
function spectrumChart(subject, spectrum, voxels = [], ofMeanDecay = null) {
  const peak = largest([...spectrum, ...(ofMeanDecay ?? [])]);
  const reach = Math.max(peak, Math.min(largest(voxels.flat()), 2 * peak));
  const { root, plot, high } = spectrumPlot(`T2 spectrum: ${subject}`, reach, voxels.length ? 34 : 18);
  for (const voxel of voxels) {
    plot.line(data.t2_ms, voxel.map((share) => Math.min(share, high)), { stroke: FAINT, "stroke-width": 0.6, opacity: 0.3 });
  }
  plot.line(data.t2_ms, spectrum);
  if (ofMeanDecay) plot.line(data.t2_ms, ofMeanDecay, { stroke: ORANGE, "stroke-width": 1.6, "stroke-dasharray": "5 3" });
  if (voxels.length) {
    plot.legend([[`— ${tally(voxels.length, ITEM)}`, FAINT], ["— mean of all", BLUE], ofMeanDecay && ["- - fit of mean decay", ORANGE]]);
  }
  return root;
}

// Several [name, spectrum] on one pair of axes, with their key below.
function comparisonChart(label, entries) {
  const { root, plot } = spectrumPlot(label, largest(entries.flatMap(([, spectrum]) => spectrum)), 18, 16 * entries.length + 4);
  entries.forEach(([name, spectrum], i) => {
    const dashes = ["none", "6 3", "2 3"][Math.floor(i / SERIES.length) % 3], y = 234 + 16 * i;
    const style = { stroke: SERIES[i % SERIES.length], "stroke-width": 2, "stroke-dasharray": dashes };
    plot.line(data.t2_ms, spectrum, style);
    plot.add("path", { d: `M50,${y}h24`, ...style });
    plot.text(80, y + 4, shortened(name, 62), { fill: INK, "text-anchor": "start" });
  });
  return root;
}

// With `measured`, a strip below shows what the fit leaves, against a band of the `noise`.
function decayChart(label, fitted, measured, noise) {
  const times = data.echo_times_ms;
  const root = drawing(460, measured ? 240 : 180, label);
  const x = { low: 0, high: 1.02 * times.at(-1), title: "Echo time (ms)" };
  const y = { low: 0, high: 1.06 * largest([...fitted, ...(measured ?? [])]), count: 4, title: "Signal" };
  const plot = new Plot(root, [50, 18, 446, 145], measured ? { ...x, bare: true, title: "" } : x, y);
  plot.line(times, fitted);
  plot.legend([["— fitted", BLUE], measured && ["• measured", INK], measured && noise && ["band: ±1 noise SD", FAINT]]);
  if (measured) {
    plot.dots(times, measured, { "stroke-width": 3.6 });
    const rest = measured.map((value, echo) => value - fitted[echo]);
    const most = largest([...rest.map(Math.abs), noise]) || 1, power = 10 ** Math.floor(Math.log10(most));
    const reach = power * [1, 2, 5, 10].find((factor) => factor * power >= most);
    const strip = new Plot(root, [50, 162, 446, 205], x, { low: -reach, high: reach, count: 2, title: "Residual" });
    if (noise) strip.box(0, x.high, -noise, noise, { opacity: 0.12 });
    strip.dots(times, rest, { "stroke-width": 3 });
  }
  return root;
}

function sparkline(spectrum) {
  const root = drawing(150, 22, "Mean spectrum");
  const plot = new Plot(root, [1, 2, 149, 20], { ...t2Axis, bare: true }, { low: 0, high: largest(spectrum), bare: true });
  plot.line(data.t2_ms, spectrum, { "stroke-width": 1.3 });
  return root;
}
