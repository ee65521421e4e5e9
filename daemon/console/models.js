// The list of models, and the page of the chosen one. The address's fragment holds the choice.
import { History, drawCharts } from "./charts.js";
import { showCurl } from "./curl.js";
import { byId, call, element, formatNumber, modelPath, setText, showNotice } from "./page.js";
import { offerPhoto } from "./photo.js";

const STATES = { READY: "ready", LOADING: "loading", UNAVAILABLE: "unavailable" };
// The index gives these as reasons, but they are no faults.
const RESTING_STATES = new Map([
  ["unloaded", "unloaded"],
  ["not in memory; the next request loads it", "on demand"],
]);

let models = new Map(); // by fragment
let described = null; // the fragment whose metadata is shown or awaited
let tensors = null; // that metadata, as text

function makeModel(fragment) {
  const name = element("bdi", { className: "name" });
  const badge = element("span", {});
  const summary = element("span", { className: "quiet summary" });
  const link = element("a", { href: fragment }, name, badge, summary);
  return { fragment, history: new History(), view: { item: element("li", {}, link), link, name, badge, summary } };
}

// `entry` is from the repository's index. A ready version also has `stats`.
function updateModel({ name, version, state, reason }, stats, hasSiblings, timeMs) {
  const fragment = `#${encodeURIComponent(name)}${hasSiblings ? `/${version}` : ""}`;
  const model = models.get(fragment) ?? makeModel(fragment);
  const fault = RESTING_STATES.has(reason) ? null : reason;
  Object.assign(model, { name, version, fault, stats, hasSiblings });
  model.state = stats ? "ready" : (RESTING_STATES.get(reason) ?? STATES[state] ?? "on disk");
  if (stats) model.history.add(stats, timeMs);

  const { view } = model;
  const rate = stats ? model.history.requestsPerSecond : NaN;
  const summary = [version && `v${version}`, stats?.scheduling.devices.join(", "), rate > 0 && `${formatNumber(rate)}/s`];
  setText(view.name, name);
  setText(view.badge, model.state);
  view.badge.className = `badge ${model.state === "ready" ? "good" : fault ? "bad" : ""}`;
  setText(view.summary, summary.filter(Boolean).join(" · "));
  return model;
}

function describeBatching({ merges, reason, pads }) {
  if (!merges) return `Requests run apart: ${reason}`;
  return `Requests that wait together are merged${pads ? ", and padded to one length" : ""}`;
}

function factsOf({ state, version, stats }) {
  if (!stats) return { State: state };
  const { scheduling, inference_stats: counts } = stats;
  const weightBytes = stats.memory_usage.reduce((sum, usage) => sum + usage.byte_size, 0);
  return {
    State: `${state}, version ${version}`,
    Device: scheduling.devices.join(", ") + (scheduling.device_reason ? ` (${scheduling.device_reason})` : ""),
    Batching: describeBatching(scheduling),
    Weights: weightBytes < 2 ** 20 ? `${formatNumber(weightBytes / 1024)} KiB` : `${formatNumber(weightBytes / 2 ** 20)} MiB`,
    Requests: `${counts.success.count.toLocaleString("en")} answered, ${counts.fail.count.toLocaleString("en")} failed`,
  };
}

function showFacts(facts) {
  const list = byId("facts");
  const texts = Object.entries(facts).flat();
  if (list.children.length !== texts.length) list.replaceChildren(...texts.map((_, i) => element(i % 2 ? "dd" : "dt", {})));
  texts.forEach((text, i) => setText(list.children[i], text));
}

function showMetadata(metadata) {
  if (JSON.stringify(metadata) === tensors) return;
  tensors = JSON.stringify(metadata);

  const makeRow = (side, { name, datatype, shape }) => {
    const sizes = shape.map((size) => (size < 0 ? "any" : size)).join(" × ") || "scalar";
    return element("tr", {}, element("th", { scope: "row" }, side), ...[name, datatype, sizes].map((text) => element("td", {}, text)));
  };
  byId("tensors").hidden = !metadata;
  byId("tensors").tBodies[0].replaceChildren(
    ...(metadata?.inputs ?? []).map((input) => makeRow("Input", input)),
    ...(metadata?.outputs ?? []).map((output) => makeRow("Output", output)),
  );
  offerPhoto(metadata);
  showCurl(metadata);
}

// Asking for metadata counts as a use, which would keep a model from being evicted, or load it. So
// only a loaded model is asked about, and only when it is chosen or has been loaded anew.
async function describe(model) {
  const wanted = model.stats ? `${model.fragment} ${model.version} ${model.stats.load_time}` : null;
  if (wanted === described) return;
  if (!wanted || !described?.startsWith(`${model.fragment} `)) showMetadata(null);
  described = wanted;
  if (!wanted) return;
  try {
    const metadata = await call(modelPath(model.name, model.version));
    if (described === wanted) showMetadata({ ...metadata, pinnedVersion: model.hasSiblings && model.version });
  } catch {
    if (described === wanted) described = null; // the next update tries again
  }
}

function showChosen() {
  const all = [...models.values()];
  const chosen = models.get(location.hash) ?? all.find((model) => model.stats) ?? all[0];
  for (const { view, fragment } of all) view.link.ariaCurrent = fragment === chosen.fragment ? "page" : null;
  byId("model").hidden = !chosen;
  if (!chosen) return;

  setText(byId("model-name"), chosen.name);
  showNotice(byId("model-trouble"), chosen.fault);
  showFacts(factsOf(chosen));
  byId("charts").hidden = !chosen.stats;
  drawCharts(chosen.history);
  describe(chosen);
}

export function showModels(index, allStats, timeMs) {
  const statsByVersion = new Map(allStats.map((stats) => [`${stats.version} ${stats.name}`, stats]));
  const versionCounts = new Map();
  for (const { name } of index) versionCounts.set(name, (versionCounts.get(name) ?? 0) + 1);
  const updated = index.map((entry) =>
    updateModel(entry, statsByVersion.get(`${entry.version} ${entry.name}`), versionCounts.get(entry.name) > 1, timeMs),
  );
  models = new Map(updated.map((model) => [model.fragment, model]));

  // A link that is moved loses the keyboard's focus, so only newcomers are placed.
  const list = byId("models");
  const items = new Set(updated.map((model) => model.view.item));
  [...list.children].filter((item) => !items.has(item)).forEach((item) => item.remove());
  [...items].forEach((item, i) => list.children[i] === item || list.insertBefore(item, list.children[i] ?? null));
  byId("no-models").hidden = items.size > 0;
  showChosen();
}

addEventListener("hashchange", showChosen);
