// What the console's parts share: building the page, and calling the server.

export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so no name or label is ever read as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Leaves an unchanged text alone, which keeps a selection and spares a screen reader.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function showNotice(node, text) {
  setText(node, text ?? "");
  node.hidden = !text;
}

export function formatNumber(value) {
  return value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 2 });
}

export const apiKey = {
  get: () => sessionStorage.getItem("inferd-key"),
  set: (key) => sessionStorage.setItem("inferd-key", key),
  forget: () => sessionStorage.removeItem("inferd-key"),
};

export const modelPath = (name, version) =>
  `/v2/models/${encodeURIComponent(name)}${version ? `/versions/${version}` : ""}`;

// Gives the reply's JSON, or throws an Error with the server's message and its `status`.
export async function call(path, options = {}) {
  const headers = apiKey.get() ? { Authorization: `Bearer ${apiKey.get()}` } : {};
  const response = await fetch(path, { cache: "no-store", headers, ...options });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `the server answered ${response.status}`), { status: response.status });
}
