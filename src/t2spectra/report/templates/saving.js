// Files that the reader saves from a page.

function download(blob, name) {
  html("a", { href: URL.createObjectURL(blob), download: name }).click();
}

// Lines of text and numbers, written as the command writes its tables.
function saveTable(lines, name) {
  function cell(value) {
    if (typeof value !== "string") return Number.isFinite(value) ? value : "n/a";
    const text = value.replace(/\s/g, " ").replace(/^(?= *[=+\-@])/, "'"); // which a spreadsheet would run as a formula
    return text.includes('"') ? `"${text.replaceAll('"', '""')}"` : text;
  }
  download(new Blob(lines.map((line) => line.map(cell).join("\t") + "\n"), { type: "text/tab-separated-values" }), name);
}

const wrapped = (text, letters) => text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "gu")) ?? [];

// Away from the page a chart has no caption, so it is saved under its label and the page's title.
function saveChart(chart) {
  const { width, height } = chart.viewBox.baseVal, title = chart.getAttribute("aria-label");
  const lines = [[title, { fill: INK, "font-weight": "bold" }], [document.title, { fill: FAINT }]].flatMap(([text, style]) =>
    wrapped(text, Math.floor(width / 7)).map((line) => [line, style]),
  );
  const top = 15 * lines.length + 10;
  const sheet = filled(
    drawing(width, top + height, title),
    { width, height: top + height },
    svg("rect", { width: "100%", height: "100%", fill: "white" }),
    ...lines.map(([line, style], i) => svg("text", { x: 8, y: 17 + 15 * i, ...style }, line)),
    filled(chart.cloneNode(true), { y: top, width, height }),
  );
  sheet.querySelector(".ring")?.remove();
  const name = title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80).replace(/-$/, "");
  download(new Blob([new XMLSerializer().serializeToString(sheet)], { type: "image/svg+xml" }), `${name}.svg`);
}

document.addEventListener("click", ({ target }) => {
  const chart = target.closest("[data-save]")?.closest("figure").querySelector("svg");
  if (chart) saveChart(chart);
});
