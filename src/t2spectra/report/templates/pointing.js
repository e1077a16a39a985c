// Pointing at a scan's dot says whose it is, and marks that scan wherever it is on the page.

const REACH = 14; // from a dot, in a drawing's units
const rings = new WeakMap(); // for each chart, a function that puts its ring around a scan
let followed;

function follow(scan) {
  if (scan === followed) return;
  followed = scan;
  for (const root of document.querySelectorAll("svg")) rings.get(root)?.(scan);
  for (const row of document.querySelectorAll("[data-scan]")) row.classList.toggle("followed", Number(row.dataset.scan) === scan);
  byId("followed").textContent = data.scans[scan];
}

// Beside the dot, on the side that has more room.
function showTip(root, { x, y, scan, details }) {
  const tip = byId("tip"), spot = new DOMPoint(x, y).matrixTransform(root.getScreenCTM());
  tip.replaceChildren(html("b", {}, data.scans[scan]), ...details().filter(Boolean).map((line) => html("p", {}, line)));
  tip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement, { offsetWidth, offsetHeight } = tip;
  const left = spot.x < clientWidth / 2 ? spot.x + REACH : spot.x - REACH - offsetWidth;
  const top = Math.min(Math.max(spot.y - offsetHeight / 2, 0), clientHeight - offsetHeight);
  tip.style.translate = `${Math.max(left, 0)}px ${top}px`;
}

const hideTip = () => (byId("tip").hidden = true);

// Each of `dots` has its `x`, `y` and `scan`, and a function that gives its `details` as lines.
function makePointable(root, dots) {
  const ring = root.appendChild(svg("circle", { class: "ring", r: 0, fill: "none", stroke: INK, "stroke-width": 2 }));
  rings.set(root, (scan) => {
    const dot = dots.find((other) => other.scan === scan);
    filled(ring, dot ? { r: 8, cx: dot.x, cy: dot.y } : { r: 0 });
  });
  root.onpointermove = root.onclick = (event) => {
    const { x, y } = pointerIn(root, event), gap = (dot) => Math.hypot(dot.x - x, dot.y - y);
    const dot = cheapest(dots, gap);
    if (!dot || gap(dot) > REACH) return void hideTip();
    follow(dot.scan);
    showTip(root, dot);
  };
  root.onpointerleave = hideTip;
}

document.addEventListener("scroll", hideTip);
for (const event of ["pointerover", "focusin"]) {
  document.addEventListener(event, ({ target }) => {
    const row = target.closest?.("[data-scan]");
    if (row) follow(Number(row.dataset.scan));
  });
}
