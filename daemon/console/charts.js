// Four live charts, from the differences between successive readings of a version's statistics.
import { byId, element, formatNumber, setText } from "./page.js";

const SHORTEST_SPAN_MS = 20_000;
const SPAN_MS = 120_000;
const LONGEST_GAP_MS = 5_000; // beyond it, the tab was hidden or the server away
const WIDTH = 240;
const HEIGHT = 60;

// A measure with nothing to divide by is NaN, and leaves a gap.
const MEASURES = [
  { title: "Throughput", unit: "requests/s", of: (step) => (1000 * step.requests) / step.timeMs },
  { title: "Mean latency", unit: "ms", of: (step) => step.requestNs / step.requests / 1e6 },
  { title: "Mean batch size", unit: "rows", of: (step) => step.rows / step.runs },
  { title: "Queue", unit: "waiting", of: (step) => step.waiting },
];

export class History {
  points = [];
  #last = null;

  add(stats, timeMs) {
    const { count: requests, ns: requestNs } = stats.inference_stats.success;
    const totals = { timeMs, requests, requestNs, rows: stats.inference_count, runs: stats.execution_count };
    const last = this.#last;
    this.#last = totals;
    if (!last) return;

    const step = Object.fromEntries(Object.entries(totals).map(([key, total]) => [key, total - last[key]]));
    const wasReloaded = Object.values(step).some((change) => change < 0);
    const isKnown = !wasReloaded && step.timeMs <= LONGEST_GAP_MS;
    step.waiting = stats.scheduling.waiting;
    this.points.push({ timeMs, values: MEASURES.map((measure) => (isKnown ? measure.of(step) : NaN)) });
    this.points = this.points.filter((point) => point.timeMs > timeMs - SPAN_MS);
  }

  get requestsPerSecond() {
    return this.points.at(-1)?.values[0] ?? NaN;
  }
}

function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function makeChart({ title, unit }) {
  const chart = {
    now: element("b", {}),
    span: element("span", {}),
    top: element("span", {}),
    area: svgElement("path", { class: "area" }),
    line: svgElement("path", { class: "line" }),
  };
  const plot = svgElement("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true });
  plot.append(chart.area, chart.line);
  const caption = element("figcaption", {}, element("h3", {}, title), chart.now, ` ${unit}`);
  const axis = element("p", { className: "axis quiet" }, chart.span, chart.top);
  byId("charts").append(element("figure", { className: "card" }, caption, plot, axis));
  return chart;
}

const charts = MEASURES.map(makeChart);

// Cuts the series at its gaps.
function stretchesOf(series) {
  const stretches = [[]];
  for (const point of series) {
    if (Number.isFinite(point.value)) stretches.at(-1).push(point);
    else stretches.push([]);
  }
  return stretches.filter((stretch) => stretch.length);
}

function draw(chart, series) {
  const stretches = stretchesOf(series);
  const peak = Math.max(0, ...stretches.flat().map((point) => point.value));
  const last = series.at(-1);
  const spanMs = Math.max(SHORTEST_SPAN_MS, last ? last.timeMs - series[0].timeMs : 0);
  const x = (point) => (WIDTH * (1 - (last.timeMs - point.timeMs) / spanMs)).toFixed(1);
  const y = (point) => (HEIGHT * (1 - (0.9 * point.value) / (peak || 1))).toFixed(1);
  const trace = (stretch) => stretch.map((point) => `${x(point)},${y(point)}`).join(" ");

  // "h0" makes a dot of a lone point.
  chart.line.setAttribute("d", stretches.map((stretch) => `M${trace(stretch)}h0`).join(""));
  chart.area.setAttribute("d", stretches.map((stretch) => `M${trace(stretch)}V${HEIGHT}H${x(stretch[0])}Z`).join(""));
  setText(chart.now, Number.isFinite(last?.value) ? formatNumber(last.value) : "–");
  setText(chart.span, `last ${Math.round(spanMs / 1000)} s`);
  setText(chart.top, `peak ${formatNumber(peak)}`);
}

export function drawCharts({ points }) {
  charts.forEach((chart, i) => draw(chart, points.map(({ timeMs, values }) => ({ timeMs, value: values[i] }))));
}
