// Polls the server while the page is in view, and asks for a key if it wants one.
import { showModels } from "./models.js";
import { apiKey, byId, call, setText, showNotice } from "./page.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10_000;

function showHealth(text, tone) {
  setText(byId("health"), text);
  byId("health").className = `badge ${tone}`;
}

function describeDevice({ id, name, workers, busy_workers: busy }) {
  return `${id} (${name}): ${busy} of ${workers} busy`;
}

async function update() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const stats = await call("/v2/models/stats", { signal });
  const timeMs = performance.now();
  const [server, index, health] = await Promise.all([
    call("/v2", { signal }),
    call("/v2/repository/index", { method: "POST", signal }),
    call("/v2/health/ready", { signal }).catch((error) => ({ error: error.message })),
  ]);

  setText(byId("version"), server.version);
  setText(byId("devices"), stats.devices.map(describeDevice).join(" · "));
  showHealth(health.ready ? "ready" : "not ready", health.ready ? "good" : "bad");
  showNotice(byId("trouble"), health.error ?? (stats.reload.error && `The last reload failed: ${stats.reload.error}`));
  byId("forget-key").hidden = !apiKey.get();
  byId("main").hidden = false;
  showModels(index, stats.model_stats, timeMs);
}

function askForKey(complaint) {
  showNotice(byId("trouble"), complaint);
  showHealth("locked", "");
  apiKey.forget();
  byId("main").hidden = byId("forget-key").hidden = true;
  byId("key-form").hidden = false;
  byId("key").focus();
}

async function poll() {
  try {
    if (!document.hidden) await update();
  } catch (error) {
    // Polling stops until there is a key, as the server logs each refusal.
    if (error.status === 401) return askForKey(apiKey.get() && error.message);
    showHealth(error.status ? "refusing" : "unreachable", "bad");
    showNotice(byId("trouble"), error.status ? error.message : "The server does not answer. Trying again.");
  }
  setTimeout(poll, POLL_MS);
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  byId("key").value = "";
  if (!/^[!-~]+$/.test(key)) return askForKey("A key has only ASCII letters, digits and signs.");
  apiKey.set(key);
  byId("key-form").hidden = true;
  poll();
};

byId("forget-key").onclick = () => {
  apiKey.forget();
  location.reload();
};

poll();
