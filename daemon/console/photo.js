// Sends a photo to the chosen model, and draws the labels or boxes on it.
import { byId, call, element, formatNumber, modelPath, setText } from "./page.js";

const BOX_COLOURS = 6;
const HEIGHT_REM = 20;

let model = null; // the metadata, while the chosen model can take a photo
let sending = null;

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
  byId("picture").hidden = true;
  byId("marks").replaceChildren();
  byId("findings").replaceChildren();
  setStatus("");
}

function show(reply, elapsedMs) {
  const findings = reply.detections ?? reply.predictions;
  // The surest box goes last, so that it lies on top.
  const marks = reply.detections?.map((detection) => makeBox(detection, reply)).reverse();
  byId("marks").replaceChildren(...(marks ?? findings.slice(0, 1).map(makeTag)));
  byId("findings").replaceChildren(...findings.map(makeRow));
  setStatus(`${findings.length ? "Answered" : "Found nothing,"} in ${formatNumber(elapsedMs)} ms, upload included.`);
}

async function send(file) {
  if (!model || !file) return;
  clear();
  byId("preview").src = URL.createObjectURL(file);
  setStatus("Sending…");

  const { signal } = (sending = new AbortController());
  const startMs = performance.now();
  try {
    const path = `${modelPath(model.name, model.pinnedVersion)}/${model.image.task}`;
    show(await call(path, { method: "POST", body: file, signal }), performance.now() - startMs);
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
