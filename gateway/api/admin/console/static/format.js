export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 2 : 0 });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

export const dollars = (n) =>
  n.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: n < 1 ? 6 : 2 });

/** Rounded down, so that nothing is shown as slower than it was. */
export const duration = (seconds) =>
  seconds < 1 ? `${Math.floor(seconds * 1e4 + 1e-6) / 10} ms` : `${Math.floor(seconds * 100) / 100} s`;

// In UTC, as the audit log and the limits are.
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
export const clock = (time) => moment(time).slice(11);
