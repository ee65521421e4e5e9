// A command line that calls a model, ready to paste into a POSIX shell.
import { apiKey, byId, modelPath, setText } from "./page.js";

const MOST_ZEROS_SPELT_OUT = 16;

const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const countOf = (input) => input.shape.reduce((count, size) => count * size, 1);
const bytesOf = (input) => countOf(input) * (input.datatype === "BOOL" ? 1 : input.datatype.match(/\d+/)[0] / 8);

// The key itself stays off the screen and out of the shell's history.
function curl(metadata, route, ...options) {
  const key = apiKey.get() ? ['-H "Authorization: Bearer $INFERD_API_KEY"'] : [];
  const url = `${location.origin}${modelPath(metadata.name, metadata.pinnedVersion)}/${route}`;
  return [`curl ${options[0]}`, ...options.slice(1), ...key, quote(url)].join(" \\\n  ");
}

function sendZerosAsJson(metadata, inputs) {
  const withData = (input) => ({ ...input, data: Array(countOf(input)).fill(input.datatype === "BOOL" ? false : 0) });
  return curl(metadata, "infer", `--data-binary ${quote(JSON.stringify({ inputs: inputs.map(withData) }))}`);
}

function sendZerosAsBytes(metadata, inputs) {
  const withSize = (input) => ({ ...input, parameters: { binary_data_size: bytesOf(input) } });
  const head = JSON.stringify({ inputs: inputs.map(withSize) });
  const headBytes = new TextEncoder().encode(head).length;
  const dataBytes = inputs.reduce((sum, input) => sum + bytesOf(input), 0);
  const send = curl(metadata, "infer", "--data-binary @-", `-H 'Inference-Header-Content-Length: ${headBytes}'`);
  return `{ printf %s ${quote(head)}\n  head -c ${dataBytes} /dev/zero; } |\n${send}`;
}

function commandFor(metadata) {
  const { task, error } = metadata.image ?? {};
  if (task && !error) return curl(metadata, task, "--data-binary @photo.jpg");
  if (metadata.inputs.some((input) => input.datatype === "BYTES")) return null;

  const inputs = metadata.inputs.map(({ name, datatype, shape }) => ({
    name,
    datatype,
    shape: shape.map((size) => (size < 0 ? 1 : size)),
  }));
  const isShort = inputs.reduce((sum, input) => sum + countOf(input), 0) <= MOST_ZEROS_SPELT_OUT;
  return (isShort ? sendZerosAsJson : sendZerosAsBytes)(metadata, inputs);
}

export function showCurl(metadata) {
  const command = metadata && commandFor(metadata);
  byId("call").hidden = !command;
  setText(byId("curl"), command ?? "");
  setText(byId("copied"), "");
}

byId("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(byId("curl").textContent);
    setText(byId("copied"), "Copied");
  } catch {
    // Browsers withhold the clipboard from plain HTTP, unless it is on localhost.
    getSelection().selectAllChildren(byId("curl"));
    setText(byId("copied"), document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C");
  }
};
