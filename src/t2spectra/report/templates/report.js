// Puts the report together.

function checkChart(key, label, x, y) {
  const root = drawing(220, 72, label);
  byId(`check-${key}`)?.append(root); // not every scan has every check
  return new Plot(root, [8, 4, 208, 54], { count: 4, ...x }, { ...y, bare: true });
}

for (const [key, { counts, edges }] of Object.entries(data.histograms)) {
  const plot = checkChart(key, "Histogram", { low: edges[0], high: edges.at(-1) }, { low: 0, high: largest(counts) });
  counts.forEach((count, i) => plot.box(edges[i], edges[i + 1], 0, count, { opacity: 0.7 }));
}

{
  const limit = data.echo_misfit_limit, reach = 1.1 * largest([limit, ...data.echo_misfit.map(Math.abs)]);
  const x = { low: 0.5, high: data.echo_misfit.length + 0.5, whole: true };
  const plot = checkChart("echo_misfit", "Misfit of each echo", x, { low: -reach, high: reach });
  plot.box(x.low, x.high, -limit, limit, { opacity: 0.08 });
  data.echo_misfit.forEach((misfit, i) => {
    plot.box(i + 0.6, i + 1.4, 0, misfit ?? 0, Math.abs(misfit) > limit ? { fill: ORANGE } : { opacity: 0.7 });
  });
}

{
  const plot = checkChart("flags", "Percent flagged", { low: 0, high: 100 }, { low: 0, high: 1 });
  plot.box(0, 100, 0.1, 0.55, { opacity: 0.08 });
  plot.box(0, 100 * data.flagged_share, 0.1, 0.55, { fill: ORANGE });
}

byId("copy").onclick = async () => {
  // Selected as well, so that it can be copied by hand where the browser withholds the clipboard.
  getSelection().selectAllChildren(byId("methods-text"));
  await navigator.clipboard.writeText(byId("methods-text").innerText);
  byId("copy").textContent = "Copied";
};

const [slices, probes, values, curves] = await Promise.all([
  data.image && Slices.read(data.image),
  unpackPlaces(data.probes.where),
  unpackEach(data.probes.values),
  unpackEach(data.probes.curves, unpackCurves),
]);
const show = probePanel(values, curves);
if (slices) mapViewer(slices, probes, show, selectionTable());
else decayViewer(probes, values, data.probes.names ? await unpackTexts(data.probes.names) : [], show);
if (data.regions) await regionViewer(data.regions, slices);
