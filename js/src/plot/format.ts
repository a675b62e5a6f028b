// Values on an axis, as text.

import { scaleLinear, scaleLog, scaleUtc } from "d3-scale";
import type { Range, Scale } from "../protocol";

const DAY_MS = 86_400_000;

const toDate = (days: number, scale: Scale): Date =>
  new Date(Math.round((days + scale.utc_offset_days) * DAY_MS));
const toDays = (ms: number, scale: Scale): number => ms / DAY_MS - scale.utc_offset_days;

export function plain(value: number): string {
  const size = Math.abs(value);
  const exponential = value.toExponential().replace("+", "");
  const long = size >= 1e6 && exponential.length < String(value).length;
  return (long || (size && size < 1e-4) ? exponential : String(value)).replace(/^-/, "−");
}

/** To about a thousandth of what is in view. */
export function formatValue(value: number, scale: Scale, [low, high]: Range): string {
  const span = high - low;
  if (scale.kind === "time") {
    const iso = toDate(value, scale).toISOString().replace("T", " ");
    return iso.slice(0, span > 60 ? 10 : span > 0.1 ? 16 : 23);
  }
  const extra = scale.kind === "log" ? 0 : Math.ceil(Math.log10(Math.abs(value) / span));
  return plain(Number(value.toPrecision(Math.min(3 + Math.max(extra, 0), 15))));
}

// Of an ISO date that ends with the year, the month, the day, the minute or the second.
const DATE_LENGTHS = [4, 7, 10, 16, 19];

export function ticks(scale: Scale, domain: Range, count: number): Map<number, string> {
  if (scale.kind === "time") {
    const time = scaleUtc().domain(domain.map((days) => toDate(days, scale)));
    const dates = time.ticks(count);
    const isRound = (date: Date, length: number): boolean =>
      "0000-01-01T00:00:00.000Z".endsWith(date.toISOString().slice(length));
    const length = DATE_LENGTHS.find((each) => dates.every((date) => isRound(date, each)));
    const format = (date: Date): string =>
      date
        .toISOString()
        .slice(0, length ?? 23)
        .replace("T", " ");
    return new Map(dates.map((date) => [toDays(+date, scale), format(date)]));
  }
  let values = scaleLinear().domain(domain).ticks(count);
  if (scale.kind === "log" && domain[1] > 5 * domain[0]) {
    const all = scaleLog().domain(domain).ticks(20);
    const leading = domain[1] > 100 * domain[0] ? /^1\.0+e/ : /^[125]\.0+e/;
    const round = all.filter((value) => leading.test(value.toExponential(6)));
    values = round.filter((_, index) => index % Math.ceil(round.length / (count + 2)) === 0);
  }
  return new Map(values.map((value) => [value, plain(Number(value.toPrecision(14)))]));
}
