import { el, put, svg } from "./dom.js";
import { compact, known, rate, time } from "./format.js";

const WINDOW_MS = 300_000;
const GAP_MS = 45_000;
const SPANS = [[30_000, "30 s"], [60_000, "1 min"], [120_000, "2 min"], [WINDOW_MS, "5 min"]];

/** The points of each chart. They outlast a visit to another page, but not a reload. */
const histories = new Map();

export const forgetHistories = () => histories.clear();

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * magnitude >= value) * magnitude;
}

/** Splits points where no sample was taken, so that no line is drawn through what was not seen. */
function runs(points) {
  const all = [];
  points.forEach((point, i) => (i > 0 && point.at - points[i - 1].at < GAP_MS ? all.at(-1).push(point) : all.push([point])));
  return all;
}

/** A live line chart of the last minutes. id names its history. */
export function chart({ id, title, unit, tone = "first" }) {
  let pointer = null;
  const reading = el("span.reading"), caption = el("span.muted"), yAxis = el("div.axis.y"), xAxis = el("div.axis.x");
  const picture = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}, over the last minutes` });
  const point = (share) => {
    pointer = share;
    draw();
  };
  const plot = el("div.plot", {
    onpointermove: (event) => point((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth), onpointerleave: () => point(null),
  }, picture, yAxis, xAxis);

  function draw() {
    const points = histories.get(id) ?? [], now = points.at(-1)?.at;
    const [span, label] = SPANS.find(([ms]) => performance.now() <= ms) ?? SPANS.at(-1); // the same for every chart
    const top = roundUp(Math.max(0, ...points.map((p) => p.value)));
    const x = (p) => 100 - ((now - p.at) / span) * 100, y = (p) => 100 - (p.value / top) * 100;
    const chosen = pointer === null ? points.at(-1) : points.toSorted((a, b) => Math.abs(x(a) - pointer * 100) - Math.abs(x(b) - pointer * 100))[0];
    const pointed = chosen && pointer !== null;
    put(picture, svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), runs(points).map((run) => {
      const line = `M${run.map((p) => `${x(p)} ${y(p)}`).join("L")}`;
      return [svg("path", { class: "area", d: `${line}V100H${x(run[0])}Z` }), svg("path", { class: "trace", d: `${line}h0` })];
    }), pointed && svg("path", { class: "cursor", d: `M${x(chosen)} 0V100` }), chosen && svg("path", { class: "trace dot", d: `M${x(chosen)} ${y(chosen)}h0` }));
    put(yAxis, [top, top / 2, 0].map((value) => el("span", compact(value))));
    put(xAxis, el("span", `${label} ago`), el("span", "now"));
    put(reading, chosen ? rate(chosen.value) : "\u00a0");
    put(caption, chosen ? unit : "Measuring…", pointed && ` at ${time(chosen.at).slice(11, 19)}`);
  }

  function add(value) {
    if (!known(value)) return;
    const at = Date.now();
    histories.set(id, [...(histories.get(id) ?? []).filter((p) => at - p.at <= WINDOW_MS), { at, value }]);
    draw();
  }

  draw();
  return { node: el(`section.card.chart.${tone}`, el("div.bar", el("h2", title), el("span.spacer"), reading, caption), plot), add };
}

/**
 * Turns successive readings of counters, as [key, value] pairs, into rates a second. A counter that is
 * unknown in either reading, or has fallen, has no rate. total is undefined after the first reading.
 */
export function rateMeter() {
  let last = null;
  return (at, pairs) => {
    const before = last, rates = new Map();
    last = { at, values: new Map(pairs) };
    let total = before && at > before.at ? 0 : undefined;
    for (const [key, value] of total === 0 ? pairs : []) {
      const earlier = before.values.get(key);
      if (!known(earlier) || value < earlier) continue;
      rates.set(key, ((value - earlier) * 1000) / (at - before.at));
      total += rates.get(key);
    }
    return { rates, total };
  };
}
