// Numbers for people, and times as people type them. Times are nanoseconds everywhere.
"use strict";

const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const WHOLE_NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const formatCount = (count) => WHOLE_NUMBERS.format(count);
const formatPercent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, noun) => `${formatCount(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function significant(value) {
  const size = Math.abs(value);
  if (size && size < 0.01) return value.toExponential(1);
  return size >= 99.95 ? formatCount(value) : value.toFixed(size >= 9.995 ? 1 : 2);
}

function formatDuration(time) {
  if (Math.abs(time) < 0.5) return "0";
  const [size, unit] = TIME_UNITS.find(([each]) => Math.abs(time) >= each * 0.9995) ?? TIME_UNITS.at(-1);
  return `${size === 1 ? Math.round(time) : significant(time / size)} ${unit}`;
}

// In seconds, with the digits that tell apart moments `step` from each other.
function formatMoment(time, step) {
  const digits = clamp(Math.ceil(9 - Math.log10(step) - 1e-9), 0, 9);
  return `${(time / 1e9).toFixed(digits)} s`;
}

function formatQuantity(value, unit = "") {
  if (!Number.isFinite(value)) return "–";
  const isBytes = /^B(\/s)?$/.test(unit);
  const [base, prefixes] = isBytes ? [1024, ["", "Ki", "Mi", "Gi", "Ti"]] : [1000, ["", "k", "M", "G", "T"]];
  const takesPrefix = !/^(s|%|°C|RPM)/.test(unit);
  let power = 0;
  for (; takesPrefix && Math.abs(value) >= base && power < prefixes.length - 1; power++) value /= base;
  const digits = power === 0 && Number.isInteger(value) ? formatCount(value) : significant(value);
  return `${digits} ${prefixes[power]}${unit}`.trim();
}

// "1.5", "20 ms", "3US": a bare number counts seconds. NaN for anything else.
function parseTime(text) {
  const sizes = { s: 1e9, ms: 1e6, us: 1e3, µs: 1e3, μs: 1e3, ns: 1, m: 60e9, min: 60e9, h: 3600e9 };
  const [, number, unit] = /^\s*([\d.]+(?:e[-+]?\d+)?)\s*(\S*)\s*$/.exec(text.toLowerCase()) ?? [];
  return Number(number) * sizes[unit || "s"];
}
