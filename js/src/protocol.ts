// What Python sends and accepts. The other side is tgp_widgets/widgets/.

import type { AnyModel } from "@anywidget/types";

export type Range = [number, number];

interface LayerOf<Numbers> {
  kind: "points" | "line" | "band" | "bars" | "rule" | "spans" | "rug";
  role: string;
  label: string;
  x: Numbers;
  y: Numbers;
  low: Numbers;
  high: Numbers;
  ids: Numbers;
}

export type Layer = LayerOf<Float64Array>;
export type PackedLayer = LayerOf<DataView | null>;

export interface Scale {
  label: string;
  kind: "linear" | "log" | "time";
  domain: Range | null;
  include: number[];
  utc_offset_days: number;
}

export interface Panel<L = Layer> {
  name: string;
  title: string;
  help: string;
  x: Scale;
  y: Scale;
  layers: L[];
  message: string;
  section: "curves" | "checks";
}

export interface SliderSpec {
  name: string;
  /** Where its pin lives: a trait of its own, or a dict of pins. */
  trait: PinName | PinsName;
  label: string;
  value: number;
  range: Range;
  log: boolean;
  unit: string;
  help: string;
}

export interface Frame {
  panels: Panel<PackedLayer>[];
  readings: { name: string; label: string; text: string; help: string }[];
  where: string;
  verdict: string;
  status: string;
  warning: string;
  notes: string[];
  sliders: SliderSpec[];
  noise_reason: string;
  ruled_out: Record<string, string>;
  preview: boolean;
}

export type MenuName = "model" | "likelihood" | "transform" | "kernel" | "correction" | "basis";
export type PinName = "lengthscale" | "amplitude" | "noise_sd" | "inverse_temperature";
export type PinsName = "kernel_params" | "likelihood_params";

export type State = Record<MenuName, string> &
  Record<PinName, number | null> &
  Record<PinsName, Record<string, number>> & {
    limits: Range | null;
    draws: number;
    _dragging: boolean;
    _moving: [id: number, x: number, y: number] | null;
    _options: {
      menus: Record<MenuName, string[]>;
      help: Record<string, string>;
      has_truth: boolean;
      unsuited: Record<string, string>;
      is_component: boolean;
      /** What a single row is called, and what a group of them. */
      units: [string, string] | null;
      by_group: boolean;
      size: { name: string; value: number } | null;
      max_draws: number;
    };
    _rows: PackedLayer[] | null;
    _added: {
      layers: PackedLayer[];
      size: number;
      can_undo: boolean;
      can_redo: boolean;
      refusal: string;
    } | null;
    _frame: Frame | null;
    _status: { task: string; progress: number | null; error: string; needs_limits: boolean } | null;
  };

/** The toolbar's choices, which go along with every action. */
export interface Preferences {
  size?: number;
  by_group?: boolean;
}

export type Action =
  | { type: "add" | "type"; x: number; y: number }
  | { type: "move"; id: number; x: number; y: number }
  | { type: "toggle"; rows: number[] }
  | { type: "remove"; rows: number[]; added: number[] }
  | { type: "fraction"; fraction: number }
  | { type: "simulate"; x: number }
  | { type: "simulate"; beyond: boolean }
  | { type: "kernel"; expression: string }
  | { type: "export"; form: string; ticket: string }
  | { type: "clear" | "undo" | "redo" };

export type Model = AnyModel<State>;

const unpacked = new WeakMap<PackedLayer, Layer>();

export function numbers(bytes: DataView | null): Float64Array {
  // The copy aligns the buffer, which a view into a message need not be.
  if (!bytes) return new Float64Array();
  return new Float64Array(
    bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength),
  );
}

/** The same packed layer gives the same object, so painters can skip what has not changed. */
export function unpack(packed: PackedLayer): Layer {
  const layer = unpacked.get(packed) ?? {
    ...packed,
    x: numbers(packed.x),
    y: numbers(packed.y),
    low: numbers(packed.low),
    high: numbers(packed.high),
    ids: numbers(packed.ids),
  };
  unpacked.set(packed, layer);
  return layer;
}

export function at(values: ArrayLike<number>, index: number): number {
  return values[index] ?? Number.NaN;
}
