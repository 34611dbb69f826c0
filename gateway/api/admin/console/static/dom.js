// Everything from the gateway goes in as text nodes. Nothing here builds markup from a string.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

/** `tag` may carry classes, as in "span.pill.good". */
export function element(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.className = classes.join(" ");
  return filled(node, attributes, children);
}

export const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const small = (...text) => present(text).length > 0 && element("small", {}, text);
export const pill = (tone, text) => element(`span.pill.${tone}`, {}, text);
export const heading = (...text) => element("h2", {}, text);
export const card = (...children) => element("section.card.wide", {}, children);
export const link = (page, filters, text) => element("a", { href: `#${page}?${new URLSearchParams(filters)}` }, text);

export function meter(used, limit, text, tone) {
  tone ??= used >= limit ? "bad" : used >= limit * 0.8 ? "warn" : "good";
  return element("span.use", {}, element(`progress.${tone}`, { value: limit ? used / limit : 1, "aria-hidden": true }), text);
}

/** On a phone each row becomes a block, and its cells show their columns' names. */
export function table(columns, rows, empty) {
  if (!rows.length) return small(empty);
  const head = element("thead", {}, element("tr", {}, columns.map((name) => element("th", {}, name))));
  const line = (row) => element("tr", {}, row.map((cell, i) => element("td", { "data-name": columns[i] }, cell)));
  return element(columns.length > 2 ? "table.stacks" : "table", {}, head, element("tbody", {}, rows.map(line)));
}

/** Changes only what differs, so that focus stays. It waits while text in there is selected. */
export function show(container, ...children) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.getRangeAt(0).intersectsNode(container)) return;
  patch(container, element("div", {}, children));
}

function patch(node, wanted) {
  const children = [...wanted.childNodes];
  while (node.childNodes.length > children.length) node.lastChild.remove();
  children.forEach((child, i) => {
    const old = node.childNodes[i];
    if (!old) node.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, child);
    else old.replaceWith(child);
  });
}

export function fillSelect(select, options, preferred) {
  if ([...select.options].map((option) => option.value).join() === options.map(([value]) => value).join()) return;
  const chosen = select.options.length ? select.value : preferred;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}
