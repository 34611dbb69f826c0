// All that happened to one request.

import { get } from "./api.js";
import { $, card, element, heading, link, pill, show, small, table } from "./dom.js";
import { count, dollars, duration, moment, plural } from "./format.js";
import { outcome } from "./requests.js";

const TONES = { delivered: "good", cut: "quiet", refused: "bad", unresolved: "warn", "would remove": "warn" };

let found;

export function open() {
  found = undefined;
  show($("request"), card(small("Looking…")));
}

/** A request does not change, so it is asked for only until it is there. */
export async function load({ id }) {
  if (found?.requests[0]?.request_id !== id) found = await get("requests", { id: id || "none" });
  return found;
}

export function render({ requests: [entry] = [], problem }) {
  if (!entry) return show($("request"), card(problem ?? "No request has this id. It may have been pruned."));
  const inRows = new Set(entry.steps.flatMap((each) => [...each.rows, ...(each.would_remove ?? [])]).map(key));
  const others = (list, verdict) => (list ?? []).filter((each) => !inRows.has(key(each))).map((each) => ({ ...each, verdict }));
  const elsewhere = [...others(entry.refused, "refused"), ...others(entry.would_refuse, "would remove")];
  show(
    $("request"),
    card(heading(`Request ${entry.request_id}`), facts(entry)),
    entry.steps.map(step),
    elsewhere.length > 0 && card(heading("Elsewhere in the reply"), verdicts(elsewhere)),
    Object.entries(entry.policy_text).map(policyFile),
  );
}

const key = ({ host, rule }) => `${host} ${rule}`;

function facts(entry) {
  const tokens = entry.tokens && `, ${count(entry.tokens.in)} tokens in and ${count(entry.tokens.out)} out`;
  const known = [
    ["Time", moment(entry.time)],
    ["Client", entry.client && link("requests", { client: entry.client }, entry.client)],
    ["Team", entry.team],
    ["Address", entry.address],
    ["Endpoint", `/${entry.endpoint}`],
    ["Outcome", outcome(entry)],
    ["Took", duration(entry.duration_ms / 1000)],
    ["Cost", [dollars(entry.cost), small(plural(entry.credits, "credit"), tokens)]],
    ["Cache", entry.cache],
    ["Policy", entry.policy && [entry.policy, small(`config ${entry.config_version}`)]],
    ["Guard", entry.guard?.map(({ kind, action }) => `${action} ${kind}`).join(", ")],
    ["Trace", entry.traceparent],
    ["Asked", entry.query],
  ].filter(([, value]) => value);
  const fact = ([name, value]) => element(name === "Asked" ? "div.wide" : "div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl.facts", {}, known.map(fact));
}

function step({ endpoint, outcome: result, attempts, rows, would_remove: reported = [], rows_omitted: omitted }) {
  const call = (each) => [each.upstream, pill(each.outcome === "ok" ? "good" : "bad", each.outcome), duration(each.ms / 1000), count(each.credits), dollars(each.cost)];
  return card(
    heading(`/${endpoint}`, small(result)),
    table(["Called", "Outcome", "Took", "Credits", "Cost"], attempts.map(call), "No upstream was called."),
    verdicts([...rows, ...reported.map((each) => ({ ...each, verdict: "would remove" }))]),
    omitted && small(`${plural(omitted, "more row")} were not stored.`),
  );
}

function verdicts(rows) {
  const row = ({ host, via, link: url, verdict, moved, rule }) => [
    [host ? link("requests", { host }, host) : "no host", small(url ?? (via && `linked as ${via}`))],
    [pill(TONES[verdict], verdict), moved && small(`moved ${moved}`)],
    verdict === "cut" ? "passed, but came after the limit on results" : rule,
  ];
  return table(["Host", "Verdict", "Rule"], rows.map(row));
}

const policyFile = ([name, text]) =>
  card(heading(name, small("as it was then")), element("ol.code", {}, text.trimEnd().split("\n").map((line) => element("li", {}, line))));
