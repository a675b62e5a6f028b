// What Python sends and accepts. The other side is tgp_widgets/widgets/.

import type { AnyModel } from "@anywidget/types";

export type Range = [number, number];

interface LayerOf<Numbers> {
  kind: "points" | "line" | "band" | "bars" | "rule" | "spans" | "rug" | "map" | "ranks";
  role: string;
  label: string;
  x: Numbers;
  y: Numbers;
  low: Numbers;
  high: Numbers;
  ids: Numbers;
  values: Numbers;
  states: Numbers;
  /** The ends of points' horizontal error bars. */
  left: Numbers;
  right: Numbers;
  colour_range: Range;
  names: string[];
  /** Of observations, where there are several outputs. */
  output?: string;
  /** A level's colour, from 1, in place of that of the role. */
  hue?: number;
}

export type Layer = LayerOf<Float64Array>;
export type PackedLayer = LayerOf<DataView | null>;

export interface Scale {
  label: string;
  /** Under "decades", every number is log10 of x; under "levels", a position among `names`. */
  kind: "linear" | "log" | "time" | "decades" | "levels";
  /** Of a broken log axis: where zero sits, and where the linear stretch from it ends. */
  zero?: Range | null;
  names?: string[];
  domain: Range | null;
  include: number[];
  utc_offset_days: number;
  /** Ticks only at whole numbers. */
  is_whole?: boolean;
  /** How far curves may stretch the axis. Points always do. */
  reach: Range | null;
}

export interface Panel<L = Layer> {
  name: string;
  title: string;
  help: string;
  x: Scale;
  y: Scale;
  layers: L[];
  message: string;
  section: "curves" | "inputs" | "checks" | "diagnostics" | "outputs" | "coupling";
}

export interface SliderSpec {
  name: string;
  /** Where its pin lives: a trait of its own or, with a key, a dict of pins. */
  trait: PinName;
  key: string | null;
  label: string;
  value: number;
  range: Range;
  log: boolean;
  may_be_zero?: boolean;
  /** If it is one output's own. */
  output?: string;
  unit: string;
  help: string;
}

export interface Reading {
  name: string;
  label: string;
  text: string;
  help: string;
  /** It comes from the held-out points, and not from the fit alone. */
  is_of_check: boolean;
  /** Its plain name, which goes before the label, and what follows the figure. */
  title: string;
  unit: string;
  /** It belongs with the panels of the check, not on the first screen. */
  is_detail: boolean;
  /** Of the text, with {} for each figure. Empty if it cannot be blended. */
  pattern: string;
  figures: [format: "number" | "probability" | "nats", value: number][];
}

/** An element of MathML. */
export type Box = [tag: string, content: string | Box[]];

export interface Typeset {
  /** Empty, and with no `math`, for a function of the user's. */
  text: string;
  math: Box | null;
  /** Which parameters differ by a column, or are held. */
  aside: string;
}

export interface Formula extends Typeset {
  /** Its name in the menu, and whether that is more than its text. */
  model: string;
  is_named: boolean;
  is_editable: boolean;
  example: string;
  /** The curves that are not in the menu yet. */
  library: [field: string, curves: [name: string, text: string][]][];
}

export interface Edit extends Typeset {
  change: string;
  /** The gain, its p-value, the share of δ that goes, and what is left. */
  figures: string[];
  /** What to draw over each panel, by its name. */
  layers: Record<string, PackedLayer>;
}

export interface Edits {
  /** Of the list. It stays the same when only the layers are new. */
  serial: number;
  says: string;
  /** The best of them, as the next step. */
  advice: string;
  notes: string[];
  edits: Edit[];
}

export interface Trail {
  /** Their names in the menu. */
  models: string[];
  columns: Column[];
  remarks: string[];
  caption: string;
  warning: string;
}

export interface Job {
  name: string;
  /** Null once it is over. */
  progress: number | null;
  error: string;
}

export interface Step {
  code: string;
  reason: string;
  /** Of its button, if it has one. Without an action, the page goes by the code. */
  label: string;
  action: Action | null;
  /** The note that says the same, in terms of code. */
  note: string;
  /** It mends a fault, and so stays on show behind a more urgent one. */
  is_remedy: boolean;
}

export interface Frame {
  /** For `panelsOf`. */
  panels: DataView | Panel[];
  /** Of a blend: the value whose words it has. */
  words_at?: string;
  /** On an exported page: the settings that the readout does not show. */
  described?: [name: string, value: string][];
  readings: Reading[];
  tab: { name: string; readings: Reading[]; says: string };
  /** While their tab is open. The table's first row has the headings. */
  parameters: { table: string[][]; names: string[]; pair: string[]; slip: string } | null;
  has_parameters: boolean;
  has_emulator: boolean;
  /** The best fit of the parameters, and the model's name in the menu. */
  fitted: { model: string; values: string };
  /** With several outputs: the one that the large panels show, and what is said of each. */
  focus: string | null;
  outputs: Record<"name" | "delta" | "where" | "status" | "says" | "verdict", string>[];
  /** Is the model off, and can its correction be trusted? */
  where: string;
  where_status: string;
  statistics: Record<"where" | "verdict", string>;
  /** Points were placed by hand, so that even a failure is no evidence. */
  is_what_if: boolean;
  verdict: string;
  /** That of the check; but "unreliable" for a pass on which there is a `doubt`. */
  status: string;
  doubt: string;
  warning: string;
  notes: string[];
  /** The one that is shown, with several inputs. */
  slice: Slice | null;
  /** The answer to "Where next?", and the goals that it can be asked for. */
  next: { goals: string[]; says: string; is_found: boolean; wish: Wish | null };
  sliders: SliderSpec[];
  /** The names of those whose values were not estimated. */
  pinned: string[];
  noise_reason: string;
  ruled_out: Record<string, string>;
  /** How this falls short of the result at rest, if it does. */
  preview: string;
  /** The bands come first. What this has of a check is then still that of the result before. */
  awaits_check: boolean;
  /** The number of points that the check took. */
  checked: number;
  /** Whether this result is averaged at rest, and the setting that would do it. */
  averaging: { is_on: boolean; by: "auto" | "average" };
  offers_repair: boolean;
  /** Most urgent first. */
  steps: Step[];
}

export interface Input {
  name: string;
  range: Range;
  typical: number;
  whole: boolean;
  /** For a log input, whose `range` and `typical` are in decades. */
  log: Pick<Scale, "zero"> | null;
  /** For a categorical one: each level's name and its value in a slice. */
  levels: [string, number][];
  /** For one of dates, whose `range` and `typical` are in days since 1970. */
  time: Pick<Scale, "utc_offset_days"> | null;
}

/** Inputs go by their position. Without `at`, the others are averaged over. */
export interface Slice {
  along: number;
  pair: [number, number];
  at: number[] | null;
}

export interface Wish {
  n: number;
  goal: string;
  /** The toolbar's trials or exposure, as typed. */
  size?: string;
}

/** What the view of one group of a cohort leaves for the next. */
export interface HandedOn {
  tool?: string;
  /** With the axis that it is on. */
  zoom?: { axis: string; part: Range } | null;
}

export interface Column {
  label: string;
  help?: string;
  text: string[];
  /** What the column sorts by. NaN comes last either way. */
  order: DataView | null;
}

export interface Comparison {
  finding: string;
  columns: Column[];
  /** For each row, the values of the traits that it stands for. */
  choices: Record<string, unknown>[];
  remarks: string[];
  caption: string;
}

export type Part = "fit" | "check" | "tab";
export type Choice = "model" | "transform" | "kernel";
/** Python may refuse these, so they are chosen by an action. */
export type ByRow = "groups" | "censored";
export type MenuName =
  Choice | ByRow | "likelihood" | "correction" | "basis" | "hyperparameters" | "inference";
export type PinName =
  | "lengthscale"
  | "amplitude"
  | "noise_sd"
  | "inverse_temperature"
  | "kernel_params"
  | "likelihood_params";
export type Pin = number | "shared" | "varying" | Record<string, number> | null;

/** By the name of a slider: its frames hold while the state has these values, but for its pin. */
export type Tracks = Record<string, { id: number; conditions: Record<string, unknown> }>;

/** A custom message, with a compressed frame for each value in its buffers. */
export interface Delivery {
  view: string;
  edition: number;
  track: number;
  values: number[];
  /** Of values between which frames may be blended. */
  stretches: Range[];
}

/** With several outputs these are dicts by output, so they go through `Link.own`. */
export const OWN = ["likelihood", "transform", "correction", "limits", "noise_sd", "censored"];

export type State = Record<MenuName, string> &
  Record<PinName, Pin> & {
    limits: Range | null;
    draws: number;
    group_curves: boolean;
    coupling: string | number[][] | number[][][];
    /** Null unless there are several outputs. */
    focus: string | null;
    _dragging: boolean;
    /** The page follows the drag by itself, so Python need not. */
    _blending: boolean;
    _moving: [id: number, x: number, y: number] | null;
    /** Goes with a change of traits, and comes back in a message once Python has taken that. */
    _ticket: string;
    _tab: string;
    /** Null until the user chooses: Python then opens on what matters. */
    _slice: Slice | null;
    /** The range of x for which finer curves are wanted. */
    _zoom: Range | null;
    _by_group: boolean;
    /** Null unless "Where next?" is open. */
    _next: Wish | null;
    _parameters: { pair?: string[]; derived?: string } | null;
    /** Null outside a cohort. */
    _handed_on: HandedOn | null;
    _options: {
      menus: Record<MenuName, string[]>;
      help: Record<string, string>;
      has_truth: boolean;
      /** Empty unless y is a list. */
      outputs: string[];
      unsuited: Record<string, string>;
      unsuited_inference: Record<string, string>;
      /** For each input that can have a log scale. */
      log_switches: { input: number; name: string; is_on: boolean }[];
      has_group_curves: boolean;
      /** The offers that can be taken back. */
      taken: { code: string; sentence: string }[];
      is_component: boolean;
      /** What a single row is called, and what a group of them. */
      units: [string, string] | null;
      size: { name: string; value: number } | null;
      max_draws: number;
      /** Empty unless there are several. */
      /** Empty for one input; it has that one if the model reads other columns too. */
      inputs: Input[];
      noise_can_vary: boolean;
      /** What is pinned as one, and what the last repair did. */
      overlay: string;
      repaired: string;
      /** The names of the changes that these would cover. Empty if there is none. */
      undo: string;
      redo: string;
      comparison_is_stale: boolean;
      edits_are_stale: boolean;
      advice_is_stale: boolean;
      trail_is_stale: boolean;
      improve_is_done: boolean;
    };
    _formula: Formula;
    _rows: PackedLayer[] | null;
    _added: {
      layers: PackedLayer[];
      size: number;
      /** Whether they are of new groups or of known ones. */
      of_groups: string;
      measured: number;
      is_sample: boolean;
      refusal: string;
      remark: string;
    } | null;
    /** With several inputs, these stand in for the layers of `_rows` and `_added`, by panel. */
    _points: Record<string, [rows: PackedLayer[], added: PackedLayer[]]> | null;
    _frame: Frame | null;
    _tracks: Tracks | null;
    /** Of a callback of the user's. */
    _fault: string | null;
    _job: Job | null;
    _search: Job | null;
    _edits: Edits | null;
    _trail: Trail | null;
    _comparison: Comparison | null;
    _status: {
      task: string;
      progress: number | null;
      /** The parts of the screen that do not match the controls yet. */
      stale: Part[];
      error: string;
      needs_limits: boolean;
      is_stopped: boolean;
    } | null;
  };

/** The toolbar's choices, which go along with every action. */
export interface Preferences {
  /** As typed. */
  size?: string;
  /** The one that was drawn. */
  output?: string;
}

export type Action =
  | { type: "add"; x: number; y: number }
  | { type: "type"; x: string; y: string }
  | { type: "move"; id: number; x: number; y: number }
  | { type: "toggle"; rows: number[]; by_y?: boolean }
  | { type: "remove"; rows: number[]; added: number[] }
  | { type: "fraction"; fraction: number }
  | { type: "simulate"; x: number }
  | { type: "simulate"; beyond: boolean }
  | { type: "kernel"; expression: string }
  | { type: "formula"; text: string }
  | { type: "library"; name: string }
  | { type: "adopt"; serial: number; edit: number }
  | { type: "search"; wanted: boolean }
  | { type: "log"; input: number; wanted: boolean }
  | { type: "choose"; name: ByRow; value: string }
  | { type: "offer" | "take_back"; code: string }
  | { type: "export"; form: string }
  | { type: "compare"; varied: Choice[] }
  | { type: "apply"; choices: Record<string, unknown> }
  | { type: "overlay"; wanted: boolean }
  | { type: "ahead"; view: string; edition: number; sliders: string[] }
  | { type: "stop" | "resume" | "measure" | "unpin" | "advise" }
  | { type: "clear" | "undo" | "redo" | "absorb" | "repair" | "cancel" | "dismiss" };

/** In place of an action's lists of points: all those inside, drawn or not. Null is an open end. */
export interface Brushed {
  box?: { panel: string; x: Range; y: [number | null, number | null] };
}

export type Model = AnyModel<State>;

const opened = new WeakMap<Frame, Panel[]>();
const unpacked = new WeakMap<PackedLayer, Layer>();

export function numbers(bytes: DataView | null): Float64Array {
  // The copy aligns the buffer, which a view into a message need not be.
  if (!bytes) return new Float64Array();
  return new Float64Array(
    bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength),
  );
}

function withNumbers<T>(layer: LayerOf<T>, read: (column: T) => Float64Array): Layer {
  const { x, y, low, high, ids, values, states, left, right } = layer;
  const columns = Object.entries({ x, y, low, high, ids, values, states, left, right });
  return {
    ...layer,
    ...Object.fromEntries(columns.map(([name, each]) => [name, read(each)])),
  } as Layer;
}

/** The same packed layer gives the same object, so painters can skip what has not changed. */
export function unpack(packed: PackedLayer): Layer {
  const layer = unpacked.get(packed) ?? withNumbers(packed, numbers);
  unpacked.set(packed, layer);
  return layer;
}

type Indexed = Panel<LayerOf<Range>>[];

/** Undoes `pack` in widgets/messages/wire.py. */
function split<Described>(bytes: DataView): [Described, (panels: Indexed) => Panel[]] {
  const { buffer, byteOffset: start, byteLength: length } = bytes;
  const size = 8 * bytes.getFloat64(0, true);
  const all = numbers(new DataView(buffer, start + 8, size));
  const text = new TextDecoder().decode(new DataView(buffer, start + 8 + size, length - 8 - size));
  const filled = (panels: Indexed): Panel[] =>
    panels.map((panel) => ({
      ...panel,
      layers: panel.layers.map((layer) => withNumbers(layer, (ends) => all.subarray(...ends))),
    }));
  return [JSON.parse(text), filled];
}

/** Each frame is opened once. */
export function panelsOf(frame: Frame | null): Panel[] {
  if (!frame) return [];
  if (Array.isArray(frame.panels)) return frame.panels;
  if (!opened.has(frame)) {
    const [panels, filled] = split<Indexed>(frame.panels);
    opened.set(frame, filled(panels));
  }
  return opened.get(frame) ?? [];
}

/** Undoes `compressed` in widgets/messages/wire.py. */
export async function inflate(bytes: DataView): Promise<Frame> {
  const stream = new Blob([bytes as DataView<ArrayBuffer>]).stream();
  const plain = new Response(stream.pipeThrough(new DecompressionStream("deflate")));
  const [frame, filled] = split<Omit<Frame, "panels"> & { panels: Indexed }>(
    new DataView(await plain.arrayBuffer()),
  );
  return { ...frame, panels: filled(frame.panels) };
}

export function at(values: ArrayLike<number>, index: number): number {
  return values[index] ?? Number.NaN;
}
