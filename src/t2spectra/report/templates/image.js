// Slices of the maps, on canvases. A cell is [slice, row, column] of what the page holds.

const FLAG_COLOURS = [[150, 150, 255], [255, 90, 210], [70, 160, 255], [255, 70, 50], [255, 205, 40], [60, 220, 150], [190, 120, 50]]; // one for each bit
const OUTLINE_COLOURS = ["#5dff7a", "#6fb7ff", "#ffffff", "#ff5ad2", "#ffe14a", "#ff6a4d"];
const SIZE_ERROR = 1e-4; // of a voxel's size in a header, relative; a voxel on a disc's rim belongs to it
const flagBits = Object.keys(data.flags).map(Number);
const titleOf = (name) => data.maps[name]?.title ?? "Flags";
const unitOf = (name) => ({ ms: " ms", degrees: "°" })[data.maps[name].unit] ?? "";
// A logarithmic scale cannot reach 0, so a range that does is linear.
const scaleOf = (name) => ({ ...data.maps[name], log: data.maps[name].log && data.maps[name].low > 0 });

class Slices {
  static async read(image) {
    const [places, pictures] = await Promise.all([unpackPlaces(image.inside), unpackEach(image.pictures)]);
    const [slices, rows, columns] = image.shape;
    const outlines = await Promise.all(
      image.outlines.map(async ({ title, borders }, i) => {
        const colour = OUTLINE_COLOURS[i % OUTLINE_COLOURS.length];
        return { title, colour, on: true, borders: Uint8Array.from(await unpack(borders)) };
      }),
    );
    return Object.assign(new Slices(), image, { places, pictures, outlines, slices, rows, columns });
  }

  flat([slice, row, column]) {
    return (slice * this.rows + row) * this.columns + column;
  }

  cell(flat) {
    return [Math.floor(flat / this.columns / this.rows), Math.floor(flat / this.columns) % this.rows, flat % this.columns];
  }

  // The cell's index in the input's array.
  voxel(cell) {
    return range(this.dimensions).map((axis) => this.axes.indexOf(axis)).map((k) => this.indices[k][cell[k]]);
  }

  // A function from a place in the pictures to its colour, or to nothing for black.
  colouring(name) {
    if (name === "flags") {
      return this.over((place) => FLAG_COLOURS[flagBits.findIndex((bit) => this.pictures.flags[place] & bit)]);
    }
    const scale = scaleOf(name);
    return (place) => this.colour(name, along(scale, Math.max(this.pictures[name][place], scale.low)));
  }

  colour(name, position) {
    if (Number.isNaN(position)) return null;
    const start = 3 * Math.round(255 * Math.min(position, 1));
    return this.colours[data.maps[name].colours].slice(start, start + 3);
  }

  // Marks, over the anatomy in grey.
  over(mark) {
    const grey = this.colouring("proton_density");
    return (place) => mark(place) ?? grey(place)?.map((level) => 0.75 * level);
  }

  // Draws a slice as large as fits the box, at its true aspect ratio, and returns the box that it took.
  paint(context, [left, top, width, height], slice, colouring) {
    const pixels = new ImageData(this.columns, this.rows);
    this.places.subarray(this.flat([slice, 0, 0]), this.flat([slice + 1, 0, 0])).forEach((place, i) => {
      pixels.data.set((place >= 0 && colouring(place)) || [0, 0, 0], 4 * i);
      pixels.data[4 * i + 3] = 255;
    });
    const sheet = html("canvas", { width: this.columns, height: this.rows });
    sheet.getContext("2d").putImageData(pixels, 0, 0);
    const [tall, wide] = [this.rows * this.size[0], this.columns * this.size[1]];
    const zoom = Math.min(width / wide, height / tall);
    const box = [left + (width - zoom * wide) / 2, top + (height - zoom * tall) / 2, zoom * wide, zoom * tall];
    context.imageSmoothingEnabled = false;
    context.drawImage(sheet, ...box);
    return box;
  }

  // Draws the borders between the cells of a slice that fills the box.
  trace(context, [left, top, width, height], slice, { borders, colour }) {
    const [wide, tall] = [width / this.columns, height / this.rows];
    context.beginPath();
    borders.subarray(this.flat([slice, 0, 0]), this.flat([slice + 1, 0, 0])).forEach((sides, i) => {
      if (!sides) return;
      const [, row, column] = this.cell(i), [x, y] = [left + column * wide, top + row * tall];
      context.moveTo(x, sides & 1 ? y + tall : y);
      context.lineTo(x, y);
      if (sides & 2) context.lineTo(x + wide, y);
    });
    Object.assign(context, { strokeStyle: colour, lineWidth: 1, lineCap: "square" }).stroke();
  }

  sliceName(slice) {
    return `${this.plane ?? "index"} ${this.indices[0][slice]}`;
  }

  letter(context, [left, top, width, height]) {
    const [x, y] = [left + width / 2, top + height / 2];
    const spots = [[left - 12, y], [left + width + 12, y], [x, top - 11], [x, top + height + 13]];
    Object.assign(context, { fillStyle: "white", font: "bold 14px sans-serif", textAlign: "center", textBaseline: "middle" });
    [...this.edges].forEach((letter, i) => context.fillText(letter, ...spots[i]));
  }

  // The whole figure, with its titles, its outlines and its colour bar or key. Returns the box of the slice.
  figure(canvas, name, slice) {
    const aspect = (this.rows * this.size[0]) / (this.columns * this.size[1]);
    const height = Math.round(Math.min(Math.max(530 * aspect, 260), 540));
    const outlines = this.outlines.filter(({ on }) => on);
    const context = blank(canvas, 660, height + 104 + 18 * Math.ceil(outlines.length / 3), 3);
    const box = this.paint(context, [30, 58, 530, height], slice, this.colouring(name));
    this.letter(context, box);
    Object.assign(context, { font: "16px sans-serif", textAlign: "left" });
    context.fillText(titleOf(name), 16, 22);
    Object.assign(context, { font: "13px sans-serif", fillStyle: "#b6bfca" });
    const source = shortened(document.querySelector("h1").textContent, 70);
    context.fillText(this.slices > 1 ? `${source} · ${this.sliceName(slice)}` : source, 16, canvas.height / 3 - 12, 628);
    outlines.forEach((outline, i) => {
      this.trace(context, box, slice, outline);
      context.fillStyle = outline.colour;
      context.fillText(`— ${shortened(outline.title, 30)}`, 16 + 210 * (i % 3), height + 92 + 18 * Math.floor(i / 3), 200);
    });
    context.fillStyle = "white";
    if (name === "flags") this.flagKey(context);
    else this.colourBar(context, name, 58 + 0.1 * height, 0.8 * height);
    return box;
  }

  colourBar(context, name, top, height) {
    context.fillText(data.maps[name].unit, Math.min(590, 652 - context.measureText(data.maps[name].unit).width), top - 18);
    for (const tick of ticks(scaleOf(name))) {
      const y = top + height * (1 - along(scaleOf(name), tick));
      context.fillRect(606, y - 0.5, 4, 1);
      context.fillText(tickText(tick), 613, y);
    }
    for (const level of range(256)) {
      context.fillStyle = `rgb(${this.colour(name, 1 - level / 255)})`;
      context.fillRect(590, top + (height * level) / 256, 16, height / 256 + 0.5);
    }
    context.strokeStyle = "#888";
    context.strokeRect(590, top, 16, height);
  }

  flagKey(context) {
    const present = this.pictures.flags.reduce((all, flags) => all | flags, 0);
    context.textAlign = "right";
    flagBits.filter((bit) => present & bit).forEach((bit, line) => {
      context.fillStyle = `rgb(${FLAG_COLOURS[flagBits.indexOf(bit)]})`;
      context.fillText(`${data.flags[bit].split(":")[0]} ■`, 646, 22 + 18 * line);
    });
  }
}

// Clears a canvas, which then takes coordinates in its nominal size, with `density` pixels to each.
function blank(canvas, width, height, density = 2) {
  Object.assign(canvas, { width: density * width, height: density * height });
  const context = canvas.getContext("2d");
  context.scale(density, density);
  context.fillRect(0, 0, width, height);
  return context;
}

// The interactive map. `probes` gives each cell's place among the probes, `show` is told what is
// selected, and `keep` is given what `show` returned.
function mapViewer(slices, probes, show, keep) {
  const canvas = byId("map");
  const names = [...slices.order, "flags"];
  let name = names[0], slice = slices.slices >> 1, cursor = [slices.rows >> 1, slices.columns >> 1], box, found;

  const radius = () => Math.max(byId("radius").valueAsNumber || 0, 0);
  const distance = (a, b) => Math.hypot((a[0] - b[0]) * slices.size[0], (a[1] - b[1]) * slices.size[1]);
  const probeAt = (spot) => probes[slices.flat([slice, ...spot])];
  const within = ([row, column]) => row >= 0 && row < slices.rows && column >= 0 && column < slices.columns;
  const probed = () =>
    range(slices.rows * slices.columns).map((i) => slices.cell(i).slice(1)).filter((spot) => probeAt(spot) >= 0);
  const nearest = (spot) => cheapest(probed(), (other) => distance(other, spot)) ?? spot;

  function draw() {
    box = slices.figure(canvas, name, slice);
    const context = canvas.getContext("2d"), zoom = box[2] / slices.columns / slices.size[1];
    const [y, x] = cursor.map((index, k) => box[1 - k] + (index + 0.5) * slices.size[k] * zoom);
    context.beginPath();
    context.arc(x, y, Math.max(radius() * zoom, 0.8 * zoom * slices.size[1], 5), 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [["black", 3.5], ["#5ff2ff", 1.6]]) Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }

  function select(wanted) {
    const leftOut = probeAt(wanted) < 0 && slices.places[slices.flat([slice, ...wanted])] >= 0;
    const spot = (cursor = leftOut ? nearest(wanted) : wanted);
    const spots = radius() ? probed().filter((other) => distance(other, spot) <= radius() * (1 + SIZE_ERROR)) : [spot];
    const voxel = slices.voxel([slice, ...spot]).join(", ");
    const place = radius() ? `Within ${radius()} ${slices.unit} of voxel ${voxel}` : `Voxel ${voxel}`;
    found = show(place, spots.map(probeAt).filter((probe) => probe >= 0));
    draw();
  }

  const thumbnails = names.map((choice) => {
    const input = html("input", { type: "radio", name: "map", value: choice }), picture = html("canvas");
    input.checked = choice === name;
    input.onchange = () => choose(choice);
    const title = titleOf(choice).replace("Intra/", "Intra/\u200b");
    byId("thumbnails").append(html("label", {}, input, picture, html("span", {}, title)));
    return () => slices.paint(blank(picture, 120, 96), [3, 3, 114, 90], slice, slices.colouring(choice));
  });

  for (const outline of slices.outlines) {
    const input = html("input", { type: "checkbox", checked: "" });
    input.onchange = () => {
      outline.on = input.checked;
      draw();
    };
    byId("outlines").append(html("label", {}, input, html("i", { class: "swatch", style: `color: ${outline.colour}` }), outline.title));
  }

  function choose(choice) {
    name = choice;
    for (const end of ["low", "high"]) Object.assign(byId(end), { value: data.maps[name]?.[end] ?? "", disabled: name === "flags" });
    byId("range-fault").hidden = true;
    draw();
  }

  function goTo(number) {
    slice = Math.min(Math.max(number, 0), slices.slices - 1);
    byId("slice").value = slice;
    byId("slice").ariaValueText = byId("slice-name").value = slices.sliceName(slice);
    thumbnails.forEach((paint) => paint());
    select(cursor);
  }

  function spotOf(event) {
    const scale = 660 / canvas.clientWidth;
    const [x, y] = [(event.offsetX * scale - box[0]) / box[2], (event.offsetY * scale - box[1]) / box[3]];
    return [Math.floor(y * slices.rows), Math.floor(x * slices.columns)];
  }

  canvas.onclick = (event) => {
    const spot = spotOf(event);
    if (within(spot)) select(spot);
  };
  canvas.onpointermove = canvas.onpointerleave = (event) => {
    const spot = spotOf(event);
    const value = within(spot) ? slices.pictures[name][slices.places[slices.flat([slice, ...spot])]] : NaN;
    const known = name !== "flags" && Number.isFinite(value);
    byId("hover").value = known ? `≈ ${shown(value)}${unitOf(name)}` : "";
  };
  canvas.onkeydown = (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    const turn = { PageUp: 1, PageDown: -1 }[event.key];
    if (move) {
      const next = cursor.map((index, k) => data.spacing * (Math.round(index / data.spacing) + move[k] * (event.shiftKey ? 5 : 1)));
      if (within(next)) select(next);
    } else if (turn) goTo(slice + turn);
    else if (event.key === "Enter") keep(found);
    else return;
    event.preventDefault();
  };
  byId("slice").oninput = (event) => goTo(event.target.valueAsNumber);
  byId("radius").oninput = () => select(cursor);
  byId("low").oninput = byId("high").oninput = () => {
    const [low, high] = [byId("low").valueAsNumber, byId("high").valueAsNumber];
    byId("range-fault").hidden = high > low;
    if (!(high > low)) return;
    Object.assign(data.maps[name], { low, high });
    thumbnails[names.indexOf(name)]();
    draw();
  };
  byId("keep").onclick = () => keep(found);
  byId("save-map").onclick = () => {
    choose(name); // so that the boxes show the range that is saved
    const clean = html("canvas");
    slices.figure(clean, name, slice);
    const file = `${name}_slice${slices.indices[0][slice]}.png`;
    clean.toBlob((blob) => download(blob, file));
  };

  cursor = nearest(cursor);
  goTo(slice);
  choose(name);
}
