// Puts the study's page together, and draws it again when the reader picks another grouping or measure.

// Gives a function from a measure to the regions that have it, each with its part of every array.
async function readRegions(table, column) {
  if (!table) return () => [];
  const [voxels, measures] = await Promise.all([unpack(table.voxels), unpackEach(table.measures, unpackEach)]);
  const length = voxels.length / table.names.length;
  return (measure) =>
    table.names
      .map((name, i) => {
        const arrays = Object.entries({ voxels, ...measures[measure] }).map(([key, all]) => [key, [...all.subarray(i * length, (i + 1) * length)]]);
        const title = `${data.measures[measure]} in ${name}`;
        return { name, title, measure: data.measures[measure], ...Object.fromEntries(arrays), ...table.judged?.[measure]?.[i] };
      })
      .filter((region) => region[column]?.some(Number.isFinite));
}

function sizeRange({ voxels }) {
  const [least, most] = [smallest(voxels), largest(voxels)];
  return least <= most ? `${least < most ? `${tally(least)} to ` : ""}${tally(most, "voxel")}` : "";
}

const [regionsOf, changesOf] = await Promise.all([readRegions(data.regions, "values"), readRegions(data.changes, "change")]);

function drawStudy() {
  const grouping = data.groupings[byId("grouping").value] ?? EVERYONE, measure = byId("measure").value;
  byId("figures").replaceChildren(...data.figures.map((figure) => stripChart(figure, grouping)));
  const [regions, changes] = [regionsOf(measure), changesOf(measure)];
  byId("by-region")?.toggleAttribute("hidden", !regions.length);
  byId("change")?.toggleAttribute("hidden", !changes.length);
  if (regions.length) {
    byId("regions-title").textContent = `${data.measures[measure]} in each region`;
    for (const region of regions) region.caption = html("span", {}, region.name, " ", html("span", { class: "hint" }, sizeRange(region)));
    drawRegions(regions, grouping);
  }
  if (changes.length) {
    byId("change-title").textContent = `Change of ${data.measures[measure]}`;
    // Every change spans two sessions, so sessions make no groups of them.
    drawChanges(changes, grouping.title === "session_id" ? EVERYONE : grouping);
  }
  followed = undefined;
}

byId("grouping").append(new Option("nothing", -1), ...data.groupings.map(({ title }, i) => new Option(title, i)));
byId("grouping").value = data.groupings.findIndex(({ title }) => /^(group|diagnosis)$/i.test(title));
byId("measure").append(...Object.entries(data.measures).map(([name, title]) => new Option(title, name)));
byId("grouping").onchange = byId("measure").onchange = drawStudy;
drawStudy();
