// The table of the voxels and discs that the reader keeps.

// Gives a function that keeps what the probe panel found.
function selectionTable() {
  const kept = new Map(); // by place, so that none is there twice; a removed one stays, to be restored
  const removals = [];
  const listed = () => [...kept.values()].filter(({ removed }) => !removed);
  const columns = [...new Set([MAIN, "geometric_mean_t2_ms", "ie_t2_ms", "flip_angle_deg", "snr"])].filter((name) => name in data.maps);

  function drawSpectra() {
    const entries = listed().map(({ name, place, spectrum }) => [name || place, spectrum]);
    byId("kept-spectra")?.replaceChildren(comparisonChart("Mean T2 spectra of the selections", entries));
    byId("kept-spectra")?.parentNode.toggleAttribute("hidden", !entries.length);
  }

  function rowOf(selection) {
    const { place, rows, flags, figures } = selection;
    const input = html("input", { type: "text", placeholder: "Name", value: selection.name, "aria-label": `Name: ${place}` });
    input.oninput = () => {
      selection.name = input.value.trim();
      drawSpectra();
    };
    const button = html("button", { class: "quiet", "aria-label": `Remove: ${place}` }, "Remove");
    // The second click of a double click would fall on the row that moved up.
    button.onclick = (event) => event.detail > 1 || remove([selection]);
    const values = columns.map((name) => withSd(figures[name]) + unitOf(name));
    const where = html("td", { class: "text where" }, html("p", {}, place), html("p", { class: "flags" }, flags && `Flagged: ${flags}`));
    return tableRow(input, [where, tally(rows.length), ...values, button]);
  }

  function draw() {
    const titles = ["Name", textTitle("Selection"), "Voxels", ...columns.map((name) => (name === MAIN ? data.main.title : titleOf(name)))];
    fillTable(byId("kept").querySelector("table"), [...titles, ""], listed().map(rowOf));
    byId("kept").hidden = false;
    byId("save-kept").disabled = byId("clear-kept").disabled = !listed().length;
    byId("undo-kept").disabled = !removals.length;
    drawSpectra();
  }

  function remove(selections) {
    for (const selection of selections) selection.removed = true;
    removals.push(selections);
    draw();
    byId("undo-kept").focus({ preventScroll: true });
  }

  byId("clear-kept").onclick = () => remove(listed());
  byId("undo-kept").onclick = () => {
    for (const selection of removals.pop()) selection.removed = false;
    draw();
    if (!removals.length) byId("clear-kept").focus();
  };
  byId("save-kept").onclick = () => {
    const maps = Object.keys(data.maps), rounded = (value) => Number(value.toPrecision(4));
    const titles = ["selection", "voxels", ...maps.flatMap((map) => [`${map}_mean`, `${map}_sd`]), "name", "flagged_voxels", "flags"];
    const lines = listed().map(({ place, rows, figures, name, flagged, flags }) => [
      place, rows.length, ...maps.flatMap((map) => figures[map].map(rounded)), name || null, flagged, flags || "none",
    ]);
    saveTable([titles, ...lines], "selections.tsv");
  };

  return (found) => {
    if (!found.rows.length) return;
    if (!kept.has(found.place)) kept.set(found.place, { ...found, name: "" });
    kept.get(found.place).removed = false;
    draw();
  };
}
