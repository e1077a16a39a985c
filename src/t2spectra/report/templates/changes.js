// The change from each participant's first visit: a table of all regions, and two charts of the chosen one.

const finely = (value) => (Math.abs(value) < 0.1 ? value.toFixed(4) : shown(value));
const signed = (value) => (value > 0 ? "+" : "") + finely(value);
const VISITS = [...new Set(data.changes?.visits.map(({ title }) => title))].sort(new Intl.Collator("en", { numeric: true }).compare);

// What is known of each visit in a region. Its `value` is the change.
function visitsIn({ change, low, high, baseline, voxels }, grouping) {
  const visits = data.changes.visits.map(({ scan, title }, i) => ({
    scan,
    step: VISITS.indexOf(title),
    group: grouping.of_scan[scan],
    value: change[i],
    low: low?.[i],
    high: high?.[i],
    baseline: baseline[i],
    voxels: voxels[i],
    details: () => [
      `Change: ${signed(change[i])}`,
      intervalText(low?.[i], high?.[i], signed),
      Number.isFinite(baseline[i]) && `From ${shown(baseline[i])} to ${shown(baseline[i] + change[i])}`,
      sizeText(voxels[i]),
      groupText(grouping, scan),
    ],
  }));
  return visits.filter(({ value }) => Number.isFinite(value));
}

// Axes with a panel for each group. Gives the plot, along whose x each panel takes one unit, and the panels' visits.
function panels(label, visits, grouping, y) {
  const groups = [...new Set(visits.map(({ group }) => group))].sort((a, b) => a - b);
  const plot = new Plot(drawing(560, 336, label), [58, 24, 552, 294], { low: 0, high: groups.length, bare: true }, y);
  const members = groups.map((group, panel) => {
    const own = visits.filter((visit) => visit.group === group), count = `n = ${byParticipant(own).length}`;
    const name = grouping.title ? `${shortened(grouping.groups[group], Math.max(70 / groups.length - 9, 4))} (${count})` : count;
    plot.text(plot.x(panel + 0.5), 14, name, { fill: SERIES[group], "font-weight": "bold" });
    if (panel) plot.line([panel, panel], [y.low, y.high], { stroke: RULE, "stroke-width": 1 });
    return { visits: own, stroke: SERIES[group] };
  });
  return { plot, members };
}

// Each line starts at the first visit's mean, and moves by the change that was measured.
function pairedChart({ title, measure }, all, grouping) {
  const visits = all.filter(({ baseline }) => Number.isFinite(baseline));
  if (!visits.length) return html("p", { class: "hint" }, "The first visit's values are not known.");
  const y = axisAround(visits.flatMap(({ baseline, value }) => [baseline, baseline + value]), { title: measure });
  const { plot, members } = panels(`${title}, from visit to visit: a line for each participant`, visits, grouping, y);
  const dots = members.flatMap(({ visits: own, stroke }, panel) => {
    const at = (step) => panel + (step + 1.5) / (VISITS.length + 1);
    ["first", ...VISITS].forEach((name, i) => plot.text(plot.x(at(i - 1)), 310, shortened(name, 80 / members.length / (VISITS.length + 1))));
    for (const person of new Set(own.map(({ scan }) => data.participants[scan]))) {
      const course = own.filter(({ scan }) => data.participants[scan] === person).sort((a, b) => a.step - b.step);
      const heights = [course[0].baseline, ...course.map(({ baseline, value }) => baseline + value)];
      plot.line([at(-1), ...course.map(({ step }) => at(step))], heights, { class: "course", stroke, opacity: 0.55, "stroke-width": 1.3 });
    }
    const ends = own.flatMap((visit) => [
      { ...visit, x: plot.x(at(visit.step)), y: plot.y(visit.baseline + visit.value) },
      { ...visit, x: plot.x(at(-1)), y: plot.y(visit.baseline) },
    ]);
    drawDots(plot, ends, stroke, 7);
    return ends;
  });
  makePointable(plot.root, dots);
  return plot.root;
}

function changeChart({ title }, visits, grouping) {
  const y = axisAround([0, ...visits.flatMap(({ value, low, high }) => [value, low, high])], { title: "Change" });
  const intervals = visits.some(({ low }) => Number.isFinite(low)) ? ", with its 90% interval" : "";
  const { plot, members } = panels(`${title}: each participant's change${intervals}`, visits, grouping, y);
  plot.line([0, members.length], [0, 0], { stroke: INK, "stroke-width": 1 });
  const dots = members.flatMap(({ visits: own, stroke }, panel) =>
    VISITS.flatMap((name, step) => {
      const at = (share) => panel + (step + 0.1 + 0.8 * share) / VISITS.length;
      const ranked = own.filter((visit) => visit.step === step).sort((a, b) => a.value - b.value);
      plot.text(plot.x(at(0.5)), 310, shortened(name, 80 / members.length / VISITS.length));
      plot.line([at(0), at(1)], Array(2).fill(mean(byParticipant(ranked))), { stroke, "stroke-width": 1.3, "stroke-dasharray": "5 3" });
      const placed = ranked.map((visit, rank) => {
        const x = at((rank + 0.5) / ranked.length);
        plot.line([x, x], [visit.low, visit.high], { class: "interval", stroke, opacity: 0.6, "stroke-width": 1.3 });
        return { ...visit, x: plot.x(x), y: plot.y(visit.value) };
      });
      drawDots(plot, placed, stroke, 7);
      return placed;
    }),
  );
  plot.text(plot.right, 330, `${intervals && "bars: 90% intervals · "}dashes: the mean`, { "text-anchor": "end" });
  makePointable(plot.root, dots);
  return plot.root;
}

let chosenRegion;
function drawChanges(regions, grouping) {
  const visits = regions.map((region) => visitsIn(region, grouping));
  const inColumn = ({ group, step }) => (visit) => visit.group === group && visit.step === step;
  const columns = grouping.groups
    .flatMap((name, group) => VISITS.map((visit, step) => ({ group, step, title: grouping.title ? `${name}, ${visit}` : visit })))
    .filter((column) => visits.some((own) => own.some(inColumn(column))));

  const rows = regions.map((region, i) => {
    const cells = columns.map((column) => {
      const people = byParticipant(visits[i].filter(inColumn(column)));
      return people.length ? `${withSd(meanAndSd(people), signed, finely)} (${people.length})` : "–";
    });
    return choiceRow("changed", region.name, cells, () => {
      byId("change-name").textContent = chosenRegion = region.name;
      byId("paired").replaceChildren(pairedChart(region, visits[i], grouping));
      byId("each-change").replaceChildren(changeChart(region, visits[i], grouping));
    });
  });
  fillTable(byId("change-table"), ["Region", ...columns.map(({ title }) => title)], rows);
  rows[Math.max(regions.findIndex(({ name }) => name === chosenRegion), 0)].click();
}
