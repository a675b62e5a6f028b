import { scaleLinear } from "d3-scale";
import type { Layer, Scale } from "../src/protocol";

const COLUMNS = ["x", "y", "low", "high", "ids", "values", "states", "left", "right"] as const;
type Given = Partial<Record<(typeof COLUMNS)[number], number[]>> & { role?: string };

export function layer(kind: Layer["kind"], given: Given): Layer {
  const columns = COLUMNS.map((name) => [name, Float64Array.from(given[name] ?? [])]);
  return { kind, role: given.role ?? "", label: "", ...Object.fromEntries(columns) };
}

export function scale(given: Partial<Scale> = {}): Scale {
  const plain = { label: "x", domain: null, include: [], utc_offset_days: 0, reach: null };
  return { kind: "linear", ...plain, ...given };
}

/** Ten pixels to a unit, with y running down the screen. */
export const SCALES = { x: scaleLinear([0, 10], [0, 100]), y: scaleLinear([0, 10], [100, 0]) };
