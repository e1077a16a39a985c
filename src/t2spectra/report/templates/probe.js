// The panel that shows the selected voxel, or the mean of several.

const MOST_SPECTRA = 60;
const everyNth = (items, most) => items.filter((_, i) => i % Math.ceil(items.length / most) === 0);
const MAIN = data.main.name, MAIN_LOW = `${MAIN}_low`, MAIN_HIGH = `${MAIN}_high`;

// Gives a function that shows the probes `selected` at a `place`, and returns what it found of them.
function probePanel(values, curves) {
  function measure(place, selected) {
    const rows = selected.filter((row) => Number.isFinite(values[MAIN][row]));
    const reasons = flagBits.flatMap((bit) => {
      const count = selected.filter((row) => values.flags[row] & bit).length;
      return count ? [data.flags[bit] + (selected.length > 1 ? ` (${count})` : "")] : [];
    });
    return {
      place,
      rows,
      figures: Object.fromEntries(Object.keys(data.maps).map((name) => [name, meanAndSd(rows.map((row) => values[name][row]))])),
      flagged: rows.filter((row) => values.flags[row]).length,
      flags: reasons.join("; "),
      spectrum: curves.spectrum && rows.length ? meanCurve(rows.map(curves.spectrum)) : null,
    };
  }

  function writeFigures({ rows, figures, flags }) {
    byId("probe-main").textContent = rows.length ? `${data.main.title} ${shown(figures[MAIN][0])}${unitOf(MAIN)}` : "Not fitted";
    let spread = rows.length > 1 ? `SD ${shown(figures[MAIN][1])}, over ${rows.length} voxels` : "";
    if (rows.length === 1 && figures[MAIN_LOW]) spread = `90% interval ${shown(figures[MAIN_LOW][0])} to ${shown(figures[MAIN_HIGH][0])}`;
    byId("probe-interval").textContent = spread;
    byId("probe-flags").textContent = flags && `Flagged: ${flags}`;
    const others = Object.keys(data.maps).filter((name) => ![MAIN, MAIN_LOW, MAIN_HIGH].includes(name));
    byId("probe-values").replaceChildren(
      ...others.map((name) => {
        const value = figures[name][0];
        return html("div", {}, html("dt", {}, data.maps[name].title), html("dd", {}, shown(value) + (Number.isFinite(value) ? unitOf(name) : "")));
      }),
    );
  }

  function drawCurves({ place, rows, figures, spectrum }) {
    // Hidden rather than removed, so that the page does not jump as the cursor crosses an edge.
    for (const id of ["probe-spectrum", "probe-decay"]) byId(id).parentNode.style.visibility = rows.length ? "" : "hidden";
    if (!rows.length) return;
    const examples = rows.length > 1 ? everyNth(rows, MOST_SPECTRA).map(curves.spectrum) : [];
    byId("probe-spectrum").replaceChildren(spectrumChart(place, spectrum, examples));
    const measured = curves.residual && meanCurve(rows.map((row) => measuredDecay(curves, row)));
    const noise = rows.length === 1 ? figures.noise?.[0] : 0;
    byId("probe-decay").replaceChildren(decayChart(`Signal: ${place}`, meanCurve(rows.map(curves.fitted)), measured, noise));
  }

  return (place, selected) => {
    const found = measure(place, selected);
    const regions = selected.length === 1 ? data.overlaps[values.overlap[selected[0]]] : [];
    byId("probe-name").textContent = [place, ...regions.map(regionName)].join(" · ");
    writeFigures(found);
    if (curves.spectrum) drawCurves(found);
    return found;
  };
}
