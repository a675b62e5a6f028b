// Figures as text, as panels/readout.py writes them.

import type { Reading } from "./protocol";

function significant(value: number, digits: number): string {
  if (!value) return "0";
  const [mantissa, exponent] = value.toExponential(digits - 1).split("e");
  const power = Number(exponent);
  const isPlain = power > -4 && power < 6;
  return isPlain ? value.toFixed(Math.max(digits - 1 - power, 0)) : `${mantissa}e${power}`;
}

const FORMATS = {
  number: (value: number) => significant(value, 3),
  probability: (value: number) => (value < 1e-12 ? "< 1e-12" : significant(value, 2)),
  nats: (value: number) => value.toFixed(1).replace("-", "−"),
};

export function written(pattern: string, figures: Reading["figures"]): string {
  const texts = figures.map(([format, value]) => FORMATS[format](value));
  return pattern.replaceAll("{}", () => texts.shift() ?? "");
}

/** A slider's value. */
export function compact(value: number): string {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value);
}

export const rounded = (value: number): number => Number(value.toPrecision(3));
