// Everything from the gateway goes in as text nodes. Nothing here builds markup from a string.

const REFRESH_MS = 2000;
const MIN_SLOTS = 12;
const MAX_SLOTS = 360;

const $ = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const duration = (seconds) => (seconds < 1 ? `${count(seconds * 1000)} ms` : `${count(seconds)} s`);
const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

const small = (text) => text && element("small", "", text);
const pill = (tone, text) => element("span", `pill ${tone}`, text);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function bar(share, tone, text) {
  const filled = element("i", tone);
  filled.style.width = `${Math.min(share, 1) * 100}%`;
  return element("span", "use", element("span", "bar", filled), text);
}

function fillTable(id, rows, empty) {
  const cells = (row) => row.map((cell) => element("td", "", ...[cell].flat()));
  const nothing = Object.assign(element("td", "", small(empty)), { colSpan: 6 });
  const lines = rows.length ? rows.map(cells) : [[nothing]];
  $(id).tBodies[0].replaceChildren(...lines.map((line) => element("tr", "", ...line)));
}

function setPill(id, tone, text) {
  $(id).className = `pill ${tone}`;
  // Screen readers announce every change to a live region, even to the same words.
  if ($(id).textContent !== text) $(id).textContent = text;
}

function fillSelect(select, names, preferred) {
  if ([...select.options].map((option) => option.value).join() === names.join()) return;
  const chosen = select.value || preferred;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function showConfig({ config, redis }) {
  const stale = config.faults.length > 0;
  setPill("config", stale ? "bad" : "good", `Config ${config.version} ${stale ? "is stale" : "is live"}`);
  setPill("redis", redis === "ok" ? "good" : "bad", `Redis ${redis}`);
  $("redis").hidden = redis === "off";

  const lines = [...config.faults, ...config.restart_needed.map((key) => `${key} needs a restart`)];
  const title = stale ? "The last edit was refused, and the last good config is still in force." : "Not all of the last edit is in force.";
  const problems = element("div", "", element("strong", "", title), ...lines.map((line) => element("p", "", line)));
  if ($("problems").textContent !== problems.textContent) $("problems").replaceChildren(problems);
  $("problems").hidden = !lines.length;

  fillSelect($("try").elements.policy, config.policies, config.default_policy);
  fillSelect($("try").elements.endpoint, config.endpoints, "search");
}

function showTotals({ totals }) {
  const tiles = [
    ["Requests since start", totals.requests, `${count(totals.failed)} failed or refused`],
    ["Results removed", totals.removed, `${count(totals.delivered)} delivered`],
    ["Credits spent", totals.credits, "as upstreams report them"],
    ["Credits saved", totals.credits_saved, `by ${count(totals.cache_hits)} cache hits`],
  ];
  $("totals").replaceChildren(
    ...tiles.map(([name, value, note]) =>
      element("div", "", element("dt", "", name), element("dd", "", count(value), small(note))),
    ),
  );
}

function drawChart(id, width, from, peak, shapes) {
  const svg = shape("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none" });
  svg.append(shape("path", { class: "grid", d: `M0 0H${width}M0 .5H${width}M0 1H${width}` }), ...shapes);
  const axis = element("small", "", element("span", "", from), element("span", "", "now"));
  $(id).replaceChildren(small(`peak ${peak}`), svg, axis);
  $(id).ariaLabel = `Since ${from}, the peak was ${peak}`;
}

function showCharts({ now, slots, slot_seconds: step }) {
  const last = Math.floor(now / step);
  const span = slots.length ? last - slots[0].start / step + 1 : 0;
  const width = Math.min(Math.max(span, MIN_SLOTS), MAX_SLOTS);
  const first = last - width + 1;
  const shown = slots.map((slot) => ({ ...slot, x: slot.start / step - first })).filter(({ x }) => x >= 0);
  const from = clock(first * step * 1000);

  const most = Math.max(0, ...shown.map((slot) => slot.requests));
  const column = (tone, x, n) => shape("rect", { class: tone, x: x + 0.1, width: 0.8, y: 1 - n / most, height: n / most });
  const columns = shown.flatMap(({ x, requests, failed }) => [column("good", x, requests), column("bad", x, failed)]);
  drawChart("traffic", width, from, count(most / step), columns);

  const slowest = Math.max(0, ...shown.map((slot) => slot.p95));
  // A slot with no traffic breaks the line, and `h0` leaves a dot where one stands alone.
  const point = (key) => (slot, i) => `${shown[i - 1]?.x === slot.x - 1 ? "L" : "M"}${slot.x + 0.5} ${1 - slot[key] / slowest}h0`;
  const line = (tone, key) => shape("path", { class: tone, d: shown.map(point(key)).join("") });
  drawChart("latency", width, from, duration(slowest), [line("warn", "p95"), line("good", "p50")]);
}

function use(used, limit) {
  const tone = used >= limit ? "bad" : used >= limit * 0.8 ? "warn" : "good";
  return bar(used / limit, tone, `${count(used)} / ${count(limit)}`);
}

function decision(entry) {
  const outcome = entry.code
    ? pill(entry.status < 500 ? "warn" : "bad", `${entry.status} ${entry.code}`)
    : pill("good", `${entry.delivered} of ${entry.delivered + entry.filtered + entry.unresolved} kept`);
  const reported = (entry.would_refuse ?? []).map(({ host, rule }) => ({ host, rule: `report only: ${rule}` }));
  const refusals = [...entry.refused, ...reported];
  const named = refusals.slice(0, 2).map(({ host, rule }) => element("div", "", host, small(rule)));
  return [
    clock(entry.time),
    [entry.client ?? "–", small(entry.policy)],
    [`/${entry.endpoint}`, small(entry.query)],
    [outcome, small(entry.cache === "hit" ? "from the cache" : entry.upstream)],
    [...named, refusals.length > 2 && small(`and ${refusals.length - 2} more`)],
    duration(entry.duration_ms / 1000),
  ];
}

function showTables({ clients, client_count, upstreams, refused_hosts: hosts, recent }) {
  $("client-count").textContent = client_count > clients.length ? `the busiest ${clients.length} of ${count(client_count)}` : "";
  const client = (c) => [
    c.name,
    c.policy,
    c.per_day ? use(c.today, c.per_day) : [count(c.today), " (no limit)"],
    c.per_minute ? `${count(c.this_minute)} / ${count(c.per_minute)}` : "no limit",
  ];
  const upstream = (u) => [
    [u.name, small(u.provider)],
    u.benched ? [pill("bad", "benched"), small(u.benched)] : pill("good", "in service"),
    ...[u.calls, u.failed, u.credits].map(count),
  ];
  fillTable("clients", clients.map(client), "No client has a key.");
  fillTable("upstreams", upstreams.map(upstream), "");
  fillTable("hosts", hosts.map(([host, n]) => [host, bar(n / hosts[0][1], "warn", count(n))]), "Nothing has been refused.");
  fillTable("recent", recent.map(decision), "No request has come in yet.");
}

async function get(path) {
  // Built from the origin, since fetch refuses a URL with the admin key in it.
  const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(5000) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

let paused = false;

async function refresh() {
  if (!paused && !document.hidden) {
    const status = await get("api/status").catch(() => setPill("config", "bad", "The gateway is not answering"));
    if (status) [showConfig, showTotals, showCharts, showTables].forEach((show) => show(status));
  }
  setTimeout(refresh, REFRESH_MS);
}

$("pause").addEventListener("click", () => {
  paused = !paused;
  $("pause").textContent = paused ? "Resume" : "Pause";
});

$("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const { verdict, reason, url } = await get(`api/explain?${new URLSearchParams(new FormData($("try")))}`);
    const tone = { allowed: "good", reported: "warn", refused: "bad" }[verdict];
    $("verdict").replaceChildren(pill(tone, verdict), ` ${reason} `, small(url));
  } catch (error) {
    $("verdict").replaceChildren(pill("bad", "error"), ` ${error.message}`);
  }
});

refresh();
