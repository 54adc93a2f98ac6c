// Numbers and times in words.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const HEADER_PRECISION = 3000;
const numbers = new Intl.NumberFormat("en");
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
let skew = 0;

/** A deadline is on the server's clock, and the browser's may be wrong. */
export function noteServerTime(header) {
  const difference = Date.parse(header) - Date.now();
  skew = Math.abs(difference) > HEADER_PRECISION ? difference : 0;
}

export function secondsSince(time, until = Date.now() + skew) {
  return (new Date(until) - new Date(time)) / 1000;
}

/** In the largest unit that fits, or the largest two. */
export function span(seconds, units = 2) {
  let left = Math.max(0, Math.round(seconds));
  const first = UNITS.findIndex(([, size]) => left >= size);
  if (first < 0) return "0 s";
  const words = UNITS.slice(first, first + units).map(([unit, size]) => {
    const amount = Math.floor(left / size);
    left %= size;
    return amount && `${amount} ${unit}`;
  });
  return words.filter(Boolean).join(" ");
}

export const number = (amount) => numbers.format(amount);
export const count = (amount, noun, plural = `${noun}s`) =>
  `${number(amount)} ${amount === 1 ? noun : plural}`;
export const sum = (tally) => Object.values(tally).reduce((total, amount) => total + amount, 0);
export const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
export const timeOfDay = (time) => clock.format(new Date(time));
export const day = (time) => calendar.format(new Date(time));
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
