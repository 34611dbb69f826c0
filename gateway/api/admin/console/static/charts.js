import { $, element, shape, show, small } from "./dom.js";
import { clock, count, duration } from "./format.js";

const MIN_SLOTS = 12;

export function showCharts(slots, now, step) {
  const last = Math.floor(now / step);
  const width = Math.max(slots.length ? last - slots[0].period + 1 : 0, MIN_SLOTS);
  const first = last - width + 1;

  function draw(id, peak, shapes) {
    const grid = shape("path", { class: "grid", d: `M0 0H${width}M0 .5H${width}M0 1H${width}` });
    const ends = [first * step, now].map((seconds) => clock(seconds * 1000));
    const label = `From ${ends[0]} to ${ends[1]}, ${peak}`;
    const svg = shape("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label }, grid, shapes);
    show($(id), small(peak), svg, small(ends.map((text) => element("span", {}, text))));
  }

  const most = Math.max(0, ...slots.map((slot) => slot.requests));
  const column = (tone, slot, n) =>
    shape("rect", { class: tone, x: slot.period - first + 0.1, width: 0.8, y: 1 - n / most, height: n / most });
  draw("traffic", `peak ${count(most / step)}`, slots.map((slot) => [column("good", slot, slot.requests), column("bad", slot, slot.failed)]));

  const slowest = Math.max(0, ...slots.map((slot) => slot.slowest));
  // A slot with no traffic breaks the line, and `h0` leaves a dot where one stands alone.
  const point = (seconds) => (slot, i) =>
    `${slots[i - 1]?.period === slot.period - 1 ? "L" : "M"}${slot.period - first + 0.5} ${1 - seconds(slot) / (slowest || 1)}h0`;
  const line = (tone, seconds) => shape("path", { class: tone, d: slots.map(point(seconds)).join("") });
  draw("latency", `slowest ${duration(slowest)}`, [line("warn", (slot) => slot.slowest), line("good", (slot) => slot.seconds / slot.requests)]);
}
