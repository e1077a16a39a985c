// Reads what packing.py wrote.

async function unpack({ count, step, differences, log, missing, data }) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const whole = new Int32Array(count);
  for (let start = 0, shift = 0; start < planes.length; start += count, shift += 8) {
    for (let i = 0; i < count; i++) whole[i] |= planes[start + i] << shift;
  }
  for (let i = 0; i < count; i++) whole[i] = (whole[i] >>> 1) ^ -(whole[i] & 1);
  for (let pass = 0; pass < differences; pass++) {
    for (let i = 1; i < count; i++) whole[i] += whole[i - 1];
  }
  const value = log ? (steps) => Math.exp(steps * step) : (steps) => steps * step;
  return new Float32Array(count).map((_, i) => (whole[i] === missing ? NaN : value(whole[i])));
}

// Gives a function from a row's number to its curve.
async function unpackCurves(packed) {
  const { peaks, shapes } = await unpackEach(packed);
  const length = shapes.length / peaks.length;
  return (row) => Array.from(shapes.subarray(row * length, (row + 1) * length), (value) => value * peaks[row]);
}

async function unpackTexts(packed) {
  return JSON.parse(new TextDecoder().decode(Uint8Array.from(await unpack(packed))));
}

async function unpackEach(packed, read = unpack) {
  const entries = Object.entries(packed).map(async ([name, array]) => [name, await read(array)]);
  return Object.fromEntries(await Promise.all(entries));
}

// Arrays hold only the cells where a mask is set. This gives each cell's place in them, or -1.
async function unpackPlaces(packed) {
  let next = 0;
  return Int32Array.from(await unpack(packed), (set) => (set ? next++ : -1));
}
