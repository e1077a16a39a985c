// For results that are no image: a chart of every decay, with a slider and a search to choose one.

function decayViewer(probes, values, names, show) {
  const numbers = range(probes.length).filter((number) => probes[number] >= 0).map((number) => number + 1);
  const all = range(numbers.length), drawn = everyNth(all, 1500);
  const [centres, lows, highs] = [MAIN, MAIN_LOW, MAIN_HIGH].map((name) => values[name]);
  const high = 1.05 * Math.max(largest(drawn.map((row) => (highs ?? centres)[row])), 0.2);

  function select(row) {
    const root = drawing(640, 330, `${data.main.title} of each decay`);
    const x = { low: 0.5, high: data.length + 0.5, whole: true, title: "Decay" };
    const plot = new Plot(root, [50, 10, 625, 295], x, { low: 0, high, title: data.main.title + (lows ? ", with its 90% interval" : "") });
    for (const [rows, stroke, opacity] of [[drawn, BLUE, drawn.length > 200 ? 0.15 : 0.5], [[row], ORANGE, 1]]) {
      for (const i of lows ? rows : []) plot.line([numbers[i], numbers[i]], [lows[i], highs[i]], { stroke, opacity, "stroke-width": 1.5 });
      plot.dots(rows.map((i) => numbers[i]), rows.map((i) => centres[i]), { stroke, "stroke-width": rows.length > 200 ? 3 : 8 });
    }
    root.onclick = (event) => {
      const at = pointerIn(root, event).x;
      select(cheapest(all, (i) => Math.abs(plot.x(numbers[i]) - at)));
    };
    byId("overview").replaceChildren(root);
    Object.assign(byId("decay"), { max: numbers.length - 1, value: row, ariaValueText: numbers[row] });
    show([`Decay ${numbers[row]} of ${data.length}`, names[row]].filter(Boolean).join(" · "), [row]);
  }

  // The decays of that name, then the one of that number, then those whose names hold the text.
  function matching(text) {
    const named = (test) => all.filter((row) => names[row] && test(names[row].toLowerCase()));
    const numbered = all.filter((row) => String(numbers[row]) === text);
    return [...new Set([...named((name) => name === text), ...numbered, ...named((name) => name.includes(text))])];
  }

  let turn = 0;
  function find(wantedTurn) {
    const text = byId("find").value.trim().toLowerCase(), matches = text ? matching(text) : [];
    turn = wantedTurn % (matches.length || 1);
    if (matches.length) select(matches[turn]);
    const none = data.spacing > 1 ? "No match among the decays that this page holds" : "No match";
    const several = matches.length > 1 ? `${turn + 1} of ${tally(matches.length)} matches; Enter gives the next` : "";
    byId("found").value = text && !matches.length ? none : several;
  }

  byId("find").oninput = () => find(0);
  byId("find").addEventListener("keydown", (event) => event.key === "Enter" && find(turn + 1));
  byId("decay").oninput = (event) => select(event.target.valueAsNumber);
  select(0);
}
