// A strip of dots for a figure or a region, with a lane for each group, and the table of participants by region.

const EVERYONE = { groups: ["all"], of_scan: data.scans.map(() => 0) };
const groupText = ({ title, groups, of_scan }, scan) => title && `${title}: ${groups[of_scan[scan]]}`;
const isSmall = (voxels) => voxels < data.min_voxels;
const sizeText = (voxels) => Number.isFinite(voxels) && tally(voxels, "voxel");
const intervalText = (low, high, form = shown) => Number.isFinite(low) && `90% interval ${form(low)} to ${form(high)}`;

// One number for each participant among `dots`, so that someone with several scans counts once.
function byParticipant(dots) {
  const people = new Map();
  for (const { scan, value } of dots) people.set(data.participants[scan], [...(people.get(data.participants[scan]) ?? []), value]);
  return [...people.values()].map(mean);
}

function axisAround(values, more) {
  const [low, high] = [smallest(values), largest(values)];
  const margin = 0.05 * (high - low) || 0.05 * Math.abs(high) || 0.01;
  return { low: low - margin, high: high + margin, ...more };
}

// Dots at their `x` and `y`, hollow if they stand for few `voxels`.
function drawDots(plot, dots, stroke, width) {
  const draw = (some, style) => plot.add("path", { d: some.map(({ x, y }) => `M${x.toFixed(1)},${y.toFixed(1)}h0`).join(""), "stroke-linecap": "round", ...style });
  draw(dots, { class: "dots", stroke, opacity: 0.75, "stroke-width": width });
  const small = dots.filter(({ voxels }) => isSmall(voxels));
  if (small.length) draw(small, { class: "hollow", stroke: "white", "stroke-width": width - 2.5 });
}

function stripChart({ title, caption = title, values, odd, median, voxels, low, high }, grouping) {
  const lanes = grouping.groups.length, grouped = lanes > 1, bottom = grouped ? 34 * lanes + 2 : 52;
  const known = range(values.length).filter((scan) => Number.isFinite(values[scan]));
  const members = grouping.groups.map((_, lane) => known.filter((scan) => grouping.of_scan[scan] === lane).map((scan) => ({ scan, value: values[scan] })));
  const people = members.map(byParticipant), spreads = people.map(meanAndSd);
  const reach = [...values, ...(grouped ? spreads.flatMap(([centre, sd]) => [centre - sd, centre + sd]) : [])];

  const root = drawing(560, bottom + 18, grouped ? `${title}, by ${grouping.title}, with each group's mean ± SD` : title);
  const plot = new Plot(root, [grouped ? 135 : 10, 2, 550, bottom], axisAround(reach), { low: lanes, high: 0, bare: true });
  if (median !== null) plot.line([median, median], [0, lanes], { stroke: FAINT, "stroke-width": 1 });
  const dots = members.flatMap((scans, lane) => {
    const placed = scans.map(({ scan, value }) => ({
      scan,
      voxels: voxels?.[scan],
      x: plot.x(value),
      // Steps of the golden ratio spread the dots evenly, and keep a scan at the same height in every strip.
      y: plot.y(lane + 0.14 + (grouped ? 0.5 : 0.72) * ((0.5 + scan * 0.618034) % 1)),
      details: () => [`${title}: ${shown(value)}`, intervalText(low?.[scan], high?.[scan]), sizeText(voxels?.[scan]), groupText(grouping, scan)],
    }));
    if (grouped) drawLane(plot, lane, `${shortened(grouping.groups[lane], 13)} (n = ${people[lane].length})`, spreads[lane]);
    drawDots(plot, placed.filter(({ scan }) => !odd.includes(scan)), SERIES[lane], known.length > 100 ? 4.5 : 7);
    return placed;
  });
  const diamonds = dots.filter(({ scan }) => odd.includes(scan));
  for (const { x, y, scan } of diamonds) {
    const side = x > (plot.left + plot.right) / 2 ? -1 : 1, fill = grouped ? SERIES[grouping.of_scan[scan]] : ORANGE;
    plot.add("path", { d: `M${x - 6},${y}l6,-6l6,6l-6,6Z`, fill, stroke: INK, "stroke-width": 0.7 });
    const crowded = diamonds.some((other) => other.scan !== scan && Math.abs(other.y - y) < 11 && Math.abs(other.x - x) < 150);
    if (!crowded) plot.text(x + 10 * side, y + 4, data.scans[scan], { fill, "text-anchor": side > 0 ? "start" : "end" });
  }
  makePointable(root, dots);
  const save = html("button", { class: "quiet", "data-save": "", "aria-label": `Save the chart: ${title}` }, "Save SVG");
  return html("figure", {}, html("figcaption", {}, caption, save), root);
}

function drawLane(plot, lane, name, [centre, sd]) {
  plot.text(plot.left - 8, plot.y(lane + 0.4), name, { fill: SERIES[lane], "text-anchor": "end" });
  if (Number.isNaN(centre)) return;
  plot.text(plot.left - 8, plot.y(lane + 0.8), withSd([centre, sd]), { "text-anchor": "end" });
  const [from, to] = [-1, 1].map((side) => plot.x(centre + side * (sd || 0))), y = plot.y(lane + 0.84);
  plot.add("path", { d: `M${from},${y}H${to}M${plot.x(centre)},${y - 4}v8`, stroke: SERIES[lane], "stroke-width": 1.6 });
}

function drawRegions(regions, grouping) {
  byId("regions").replaceChildren(...regions.map((region) => stripChart(region, grouping)));
  const scans = range(data.scans.length).sort((a, b) => grouping.of_scan[a] - grouping.of_scan[b]);
  const groupOf = (scan) => (grouping.title ? [grouping.groups[grouping.of_scan[scan]]] : []), groupTitle = grouping.title ? [grouping.title] : [];

  function cell({ values, voxels, odd }, scan) {
    let text = shown(values[scan]);
    if (isSmall(voxels[scan]) && voxels[scan]) text = `(${text}, ${sizeText(voxels[scan])})`;
    return html("td", { title: sizeText(voxels[scan]) || "" }, odd.includes(scan) ? html("mark", {}, `◆ ${text}`) : text);
  }
  const rows = scans.map((scan) => {
    const cells = [...groupOf(scan).map((group) => textCell(group)), ...regions.map((region) => cell(region, scan))];
    return filled(tableRow(data.scans[scan], cells), { "data-scan": scan });
  });
  fillTable(byId("region-means"), ["Scan", ...groupTitle.map((title) => textTitle(title)), ...regions.map(({ name }) => name)], rows);

  byId("save-regions").onclick = () => {
    const lines = scans.map((scan) => [data.participants[scan], data.scans[scan], ...groupOf(scan), ...regions.map(({ values }) => Number(values[scan].toPrecision(5)))]);
    saveTable([["participant_id", "scan", ...groupTitle, ...regions.map(({ name }) => name)], ...lines], `${byId("measure").value}_by_region.tsv`);
  };
}
