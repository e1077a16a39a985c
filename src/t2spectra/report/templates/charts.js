// Small SVG charts. They carry their own colours and font, so that a saved one looks the same.

const INK = "#1d2733", FAINT = "#5b6776", RULE = "#dde2e8", BLUE = "#17629e", ORANGE = "#c8500f";
const SERIES = [BLUE, ORANGE, "#00875f", "#b0558c", "#a67c00", "#3f9fd6", INK, "#7d7d7d"]; // for groups and curves

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, i) => i);
const finite = (values) => values.filter(Number.isFinite);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const largest = (values) => finite(values).reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => -largest(values.map((value) => -(value ?? NaN)));

function meanAndSd(values) {
  const known = finite(values), centre = mean(known);
  return [centre, known.length > 1 ? Math.sqrt(sum(known.map((value) => (value - centre) ** 2)) / (known.length - 1)) : NaN];
}

// The item of the least cost, or nothing if there are no items.
const cheapest = (items, cost) => items.reduce((best, item) => (cost(best) <= cost(item) ? best : item), items[0]);
const tally = (count, noun) => count.toLocaleString("en") + (noun ? ` ${noun}${count === 1 ? "" : "s"}` : "");
const shortened = (text, letters) => (text.length > letters ? `${[...text].slice(0, letters - 1).join("")}…` : text);
const withSd = ([centre, sd], form = shown, sdForm = shown) => form(centre) + (Number.isFinite(sd) ? ` ± ${sdForm(sd)}` : "");

function shown(value) {
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) >= 999.5) return Math.round(value).toLocaleString("en");
  return Math.abs(value) < 1 ? value.toFixed(3) : value.toPrecision(3);
}

// Children that are strings become text, never markup.
function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

// Titles and cells are elements made by these, or anything that goes into one.
const textCell = (...content) => html("td", { class: "text" }, ...content);
const textTitle = (...content) => html("th", { class: "text" }, ...content);
const asCell = (tag) => (cell) => (cell instanceof HTMLTableCellElement ? cell : html(tag, {}, cell));
const tableRow = (title, cells) => html("tr", {}, filled(textTitle(title), { scope: "row" }), ...cells.map(asCell("td")));

function fillTable(table, [first, ...titles], rows) {
  table.replaceChildren(html("thead", {}, html("tr", {}, textTitle(first), ...titles.map(asCell("th")))), html("tbody", {}, ...rows));
}

// A row of a table from which one is chosen, by a click anywhere on it or by the keyboard.
function choiceRow(group, title, cells, choose) {
  const input = Object.assign(html("input", { type: "radio", name: group }), { onchange: choose });
  const row = tableRow(html("label", {}, input, title), cells);
  row.addEventListener("click", (event) => event.target.closest("label") || input.click());
  return row;
}

// Where a value lies along an axis, from 0 to 1.
function along({ low, high, log }, value) {
  return log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low || 1);
}

function ticks({ low, high, log, count = 5 }) {
  if (!(high > low && Number.isFinite(high - low))) return [];
  const decades = log ? Math.log10(high / low) : 0;
  if (decades > 0.8) {
    const powers = range(Math.ceil(decades) + 2).map((i) => 10 ** (Math.floor(Math.log10(low)) + i));
    const values = powers.flatMap((power) => (decades > 3 ? [power] : [power, 2 * power, 5 * power]));
    return values.filter((value) => value >= low * 0.999 && value <= high * 1.001);
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= count * 1.3);
  const first = Math.ceil(low / step - 1e-9);
  return range(Math.floor(high / step + 1e-9) - first + 1).map((i) => (first + i) * step);
}

function tickText(value) {
  const options = Math.abs(value) >= 1e4 ? { notation: "compact" } : { useGrouping: false };
  return value.toLocaleString("en", { ...options, maximumSignificantDigits: 4 });
}

const drawing = (width, height, label) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label, "font-family": "sans-serif", "font-size": 11 });

const pointerIn = (root, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(root.getScreenCTM().inverse());

// A pair of axes in the box [left, top, right, bottom] of a drawing. An axis with `bare` has no ticks.
class Plot {
  constructor(root, [left, top, right, bottom], x, y) {
    Object.assign(this, { root, left, top, right, bottom });
    this.x = (value) => left + (right - left) * along(x, value);
    this.y = (value) => bottom - (bottom - top) * along(y, value);
    for (const tick of y.bare ? [] : ticks(y)) {
      this.add("path", { d: `M${left},${this.y(tick)}H${right}`, stroke: RULE, "stroke-width": 0.7 });
      this.text(left - 5, this.y(tick) + 4, tickText(tick), { "text-anchor": "end" });
    }
    if (!x.bare) this.add("path", { d: `M${left},${bottom}H${right}`, stroke: FAINT, "stroke-width": 0.7 });
    for (const tick of x.bare ? [] : ticks(x).filter((tick) => !x.whole || Number.isInteger(tick))) {
      this.add("path", { d: `M${this.x(tick)},${bottom}v3`, stroke: FAINT });
      this.text(this.x(tick), bottom + 14, tickText(tick));
    }
    if (x.title) this.text((left + right) / 2, bottom + 29, x.title);
    if (y.title) this.text(-(top + bottom) / 2, 11, y.title, { transform: "rotate(-90)" });
  }

  add(...parts) {
    return this.root.appendChild(svg(...parts));
  }

  text(x, y, text, style) {
    this.add("text", { x, y, fill: FAINT, "text-anchor": "middle", ...style }, text);
  }

  points(xs, ys) {
    return xs.flatMap((x, i) => (Number.isFinite(ys[i]) ? [`${this.x(x).toFixed(1)},${this.y(ys[i]).toFixed(1)}`] : []));
  }

  line(xs, ys, style) {
    const points = this.points(xs, ys).join(" ");
    this.add("polyline", { points, fill: "none", stroke: BLUE, "stroke-width": 2, "stroke-linejoin": "round", ...style });
  }

  dots(xs, ys, style) {
    const d = this.points(xs, ys).map((point) => `M${point}h0`).join("");
    this.add("path", { d, stroke: INK, "stroke-width": 4.5, "stroke-linecap": "round", ...style });
  }

  box(x1, x2, y1, y2, style) {
    this.add("path", { d: `M${this.x(x1)},${this.y(y1)}H${this.x(x2)}V${this.y(y2)}H${this.x(x1)}Z`, fill: BLUE, ...style });
  }

  // A line of [text, colour] entries, at the top right of the drawing.
  legend(entries) {
    const parts = entries.filter(Boolean).map(([text, fill]) => svg("tspan", { fill, dx: 14 }, text));
    this.add("text", { x: this.right, y: 11, "text-anchor": "end" }, ...parts);
  }
}
