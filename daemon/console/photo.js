// Sends a photo to the chosen model, and draws the labels or boxes on it.
import { byId, call, element, formatNumber, modelPath, setText } from "./page.js";

const BOX_COLOURS = 6;
const HEIGHT_REM = 17;

let model = null; // the metadata, while the chosen model can take a photo
let sending = null;
let reply = null;

const nameOf = (finding) => finding.label ?? `class ${finding.index}`;
const percentOf = (finding) => `${(100 * finding.score).toFixed(finding.score < 0.0995 ? 1 : 0)}%`;
const makeTag = (finding) => element("span", { className: "tag" }, `${nameOf(finding)} ${percentOf(finding)}`);

function makeRow(finding) {
  const bar = element("span", { className: "bar" });
  bar.style.width = `${100 * finding.score}%`;
  return element("li", {}, bar, element("bdi", {}, nameOf(finding)), element("span", {}, percentOf(finding)));
}

function makeBox(detection, { width, height }) {
  const { left, top, right, bottom } = detection.box;
  const box = element("span", { className: `box colour-${detection.index % BOX_COLOURS}` }, makeTag(detection));
  box.classList.toggle("is-far-right", left > 0.7 * width);
  box.style.inset = [top / height, 1 - right / width, 1 - bottom / height, left / width]
    .map((share) => `${100 * share}%`)
    .join(" ");
  return box;
}

function setStatus(text, isFault = false) {
  setText(byId("photo-status"), text);
  byId("photo-status").className = isFault ? "notice" : "quiet";
}

function clear() {
  sending?.abort();
  URL.revokeObjectURL(byId("preview").src);
  byId("picture").hidden = byId("sieve").hidden = true;
  byId("marks").replaceChildren();
  byId("findings").replaceChildren();
  setStatus("");
}

function showFindings() {
  const percent = byId("least-score").valueAsNumber;
  const detections = reply.detections?.filter((detection) => 100 * detection.score >= percent);
  const findings = detections ?? reply.predictions;
  // The surest box goes last, so that it lies on top.
  const marks = detections?.map((detection) => makeBox(detection, reply)).reverse();
  byId("marks").replaceChildren(...(marks ?? findings.slice(0, 1).map(makeTag)));
  byId("findings").replaceChildren(...findings.map(makeRow));
  byId("sieve").hidden = !detections;
  setText(byId("sifted"), `${findings.length} at ${percent}% or more`);
}

async function send(file) {
  if (!model || !file) return;
  clear();
  byId("preview").src = URL.createObjectURL(file);
  setStatus("Sending…");

  const { signal } = (sending = new AbortController());
  const startMs = performance.now();
  try {
    const route = model.image.task === "detect" ? `detect?threshold=${byId("least-score").min / 100}` : "classify";
    reply = await call(`${modelPath(model.name, model.pinnedVersion)}/${route}`, { method: "POST", body: file, signal });
    setStatus(`Answered in ${formatNumber(performance.now() - startMs)} ms, upload included.`);
    showFindings();
  } catch (error) {
    if (!signal.aborted) setStatus(error.message, true);
  }
}

export function offerPhoto(metadata) {
  const { task, error } = metadata?.image ?? {};
  clear();
  model = task && !error ? metadata : null;
  byId("photo").hidden = !model && !error;
  byId("drop").hidden = !model;
  if (error) setStatus(error, true);
}

// The frame takes the photo's own shape, since the boxes are placed by shares of it.
byId("preview").onload = ({ target }) => {
  byId("picture").style.width = `min(100%, ${(HEIGHT_REM * target.naturalWidth) / target.naturalHeight}rem)`;
  byId("picture").hidden = false;
};

byId("least-score").oninput = showFindings;

byId("file").onchange = ({ target }) => {
  send(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};

// The whole page takes a drop: after a near miss, the browser would leave the console for the photo.
addEventListener("dragover", (event) => {
  event.preventDefault();
  byId("drop").classList.add("is-hovered");
});
addEventListener("dragleave", () => byId("drop").classList.remove("is-hovered"));
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").classList.remove("is-hovered");
  send(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => send(event.clipboardData.files[0]));
