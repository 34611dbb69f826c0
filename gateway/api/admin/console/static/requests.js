// Finding requests. The filters are in the address, so a list can be linked to.

import { get } from "./api.js";
import { $, element, link, pill, show, small, table } from "./dom.js";
import { count, dollars, duration, moment, plural } from "./format.js";

const SHOWN_HOSTS = 3;
const hasRows = (entry) => !["account", "mcp", "unknown"].includes(entry.endpoint);

export const load = (query) => get("requests", query);

export function open(query) {
  for (const input of $("find").querySelectorAll("input")) input.value = query[input.name] ?? "";
  show($("found"), small("Looking…"));
}

export function render({ requests, older, problem }, status, query) {
  if (problem) return show($("found"), pill("bad", "error"), ` ${problem}`);
  show(
    $("found"),
    table(["Request", "Client", "Asked", "Outcome", "Refused", "Took"], requests.map(summary), "No request matches."),
    older && element("p", {}, link("requests", { ...query, until: older }, "Older")),
  );
}

export function outcome(entry) {
  if (entry.code) return pill(entry.status < 500 ? "warn" : "bad", `${entry.status} ${entry.code}`);
  if (!hasRows(entry)) return pill("quiet", `${entry.status}, not a search`);
  const cut = entry.cut ?? 0;
  const rows = entry.delivered + entry.filtered + entry.unresolved + cut;
  return [
    pill("good", `${count(entry.delivered)} of ${count(rows)} delivered`),
    cut > 0 && small(`${count(cut)} cut by the limit on results`),
    entry.would_remove > 0 && small(`report mode would remove ${count(entry.would_remove)}`),
  ];
}

function summary(entry) {
  const id = entry.request_id;
  const hosts = [...new Set(entry.refused.map(({ host }) => host).filter(Boolean))];
  return [
    [link("request", { id }, id), small(moment(entry.time))],
    [entry.client ?? "no valid key", small(entry.address ?? entry.policy)],
    [`/${entry.endpoint}`, small(entry.query)],
    outcome(entry),
    [
      hosts.slice(0, SHOWN_HOSTS).map((host) => element("div", {}, host)),
      hosts.length > SHOWN_HOSTS && link("request", { id }, `all ${plural(hosts.length, "host")}`),
    ],
    [duration(entry.duration_ms / 1000), small(entry.cache === "hit" ? "from the cache" : entry.cost > 0 && dollars(entry.cost))],
  ];
}

$("find").addEventListener("submit", (event) => {
  event.preventDefault();
  const filters = new URLSearchParams([...new FormData($("find"))].filter(([, value]) => value.trim()));
  location.hash = filters.has("id") ? `request?${new URLSearchParams({ id: filters.get("id").trim() })}` : `requests?${filters}`;
});
