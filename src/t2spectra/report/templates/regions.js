// The table of regions, the spectra and mean decay of the chosen one, and the spectra of several together.

function regionName(region) {
  const [name, label] = [data.regions.names[region], data.regions.labels[region]];
  return name ? `${name} (${label})` : `Label ${label}`;
}

async function regionViewer({ labels, voxels, columns, example_starts: starts, curves: packed }, slices) {
  const curves = await unpackEach(packed, unpackCurves);

  function drawPlace(region) {
    const holds = data.overlaps.map((regions) => regions.includes(region));
    const counts = Array(slices.slices).fill(0), inRegion = (place) => holds[slices.pictures.overlap[place]];
    slices.places.forEach((place, flat) => inRegion(place) && counts[slices.cell(flat)[0]]++);
    const context = blank(byId("region-place"), 320, 250);
    const colouring = slices.over((place) => (inRegion(place) ? [255, 150, 40] : null));
    slices.letter(context, slices.paint(context, [24, 22, 272, 204], counts.indexOf(largest(counts)), colouring));
    if (!largest(counts)) context.fillText("Not in the slices on this page", 160, 125);
  }

  function choose(region) {
    const empty = !voxels[region], name = regionName(region);
    byId("region-name").textContent = name + (empty ? ` has no fitted ${ITEM}` : "");
    if (slices) drawPlace(region);
    const examples = () => range(starts[region + 1] - starts[region]).map((i) => curves.examples(starts[region] + i));
    byId("region-spectrum")?.replaceChildren(empty ? "" : spectrumChart(name, curves.mean(region), examples(), curves.spectrum?.(region)));
    const label = `Mean decay, less the noise floor: ${name}`;
    byId("region-decay")?.replaceChildren(empty ? "" : decayChart(label, curves.fitted(region), measuredDecay(curves, region)));
  }

  const compared = new Set();
  function compareBox(region) {
    const box = html("input", { type: "checkbox", "aria-label": `Compare: ${regionName(region)}` });
    box.disabled = !voxels[region];
    box.onchange = () => {
      if (!compared.delete(region)) compared.add(region);
      const entries = [...compared].map((other) => [regionName(other), curves.mean(other)]);
      byId("compared-spectra").replaceChildren(comparisonChart("Mean T2 spectra of regions", entries));
      byId("compared").hidden = !compared.size;
    };
    return html("label", {}, box);
  }

  const rows = range(labels.length).map((region) => {
    const figures = [tally(voxels[region]), ...Object.values(columns).map((column) => shown(column[region]))];
    const spectrum = curves.mean ? [sparkline(curves.mean(region)), compareBox(region)] : [];
    return choiceRow("region", regionName(region), [...figures, ...spectrum], () => choose(region));
  });
  const titles = ["Region", slices ? "Voxels" : "Decays", ...Object.keys(columns), ...(curves.mean ? ["Mean spectrum", "Compare"] : [])];
  fillTable(byId("region-table"), titles, rows);
  rows[Math.max(voxels.findIndex(Boolean), 0)].click();
}
