// Adding, moving, selecting and deleting held-out points, by pointer and by keyboard.

import { bisector } from "d3-array";
import { h, setText } from "../dom";
import type { Link } from "../link";
import {
  type Action,
  at,
  type Layer,
  type PackedLayer,
  type Range,
  type State,
  unpack,
} from "../protocol";
import { formatValue } from "./format";
import { type Gesture, onGesture, type Tool } from "./gesture";
import { idOf, inBox, nearest, type Picked } from "./picking";
import type { Plot } from "./plot";
import type { Zoom } from "./zoom";

export interface Pickable {
  rows: Layer[];
  added: Layer[];
}

const EDGE_PX = 8;

export function selectable(rows: Layer[], deletes: boolean): Layer[] {
  const roles = deletes ? ["held-out"] : ["training", "site", "held-out"];
  return rows.filter(({ role, ids }) => ids.length && roles.includes(role));
}

export function selection(
  link: Link,
  plot: Plot,
  from: Range,
  deletes: boolean,
  shown: Pickable,
): Gesture {
  const { scales } = plot;
  if (!scales) return {};
  const added = deletes ? shown.added : [];
  const layers = [...selectable(shown.rows, deletes), ...added];
  const action = (points: Picked[], by_y = false): Action => {
    const rows = points.filter(({ layer }) => !added.includes(layer)).map(idOf);
    const ids = points.filter(({ layer }) => added.includes(layer)).map(idOf);
    return deletes ? { type: "remove", rows, added: ids } : { type: "toggle", rows, by_y };
  };
  const act = (points: Picked[], byY = false): void => {
    if (points.length) link.send(action(points, byY));
  };
  const outline = plot.overlay.append("path").attr("class", "tgp-brush");
  return {
    click: () => act([nearest(layers, scales, from) ?? []].flat()),
    drag: (to) => outline.attr("d", `M${from}H${to[0]}V${to[1]}H${from[0]}z`),
    drop: (to) => {
      const [bottom = 0, top = 0] = scales.y.range();
      const [upper, lower] = [Math.min(from[1], to[1]), Math.max(from[1], to[1])];
      // At the plot's edge the box is open, for rows beyond it that are not drawn.
      const ends: Range = [
        lower > bottom - EDGE_PX ? Infinity : lower,
        upper < top + EDGE_PX ? -Infinity : upper,
      ];
      const inside = inBox(layers, scales, [from[0], ends[0]], [to[0], ends[1]]);
      const column = inBox(layers, scales, [from[0], -Infinity], [to[0], Infinity]);
      const byY = plot.name !== "map" && inside.length > 1 && inside.length < column.length;
      if (!link.get("_added")?.is_sample) return act(inside, byY);
      // Only Python knows the rows that are not drawn.
      const x = [from, to].map((pixel) => plot.position(pixel).x).sort((a, b) => a - b) as Range;
      const [low = null, high = null] = ends.map((end) =>
        Number.isFinite(end) ? scales.y.invert(end) : null,
      );
      link.send({ ...action([], byY), box: { panel: plot.name, x, y: [low, high] } });
    },
    end: () => outline.remove(),
  };
}

/** What the keys need of the `Editing` that owns them. */
interface Editable {
  readonly tool: Tool;
  points(plot: Plot): Pickable;
  added(): Layer[];
  drop(id: number, x: number, y: number): void;
}

interface Point {
  id: number;
  x: number;
  y: number;
}

const NUDGES: Record<string, ["x" | "y", number]> = {
  ArrowLeft: ["x", -4],
  ArrowRight: ["x", 4],
  ArrowUp: ["y", -4],
  ArrowDown: ["y", 4],
};
const PAGES = 20;

const pointsOf = (layers: Layer[]): Point[] =>
  layers.flatMap(({ ids, x, y }) => [...ids].map((id, i) => ({ id, x: at(x, i), y: at(y, i) })));

export class Keys {
  /** The added point that the keys move. */
  chosen: number | undefined;
  /** Among the rows: the one in hand, and the other end of a range. */
  private row: Point | undefined;
  private anchor: Point | undefined;
  private isHeld = false;
  private readonly ring;
  private readonly range;
  private readonly spoken = h("span", { class: "tgp-spoken", "aria-live": "polite" });

  constructor(
    private readonly link: Link,
    private readonly editing: Editable,
    private readonly plot: Plot,
    private readonly zoom: Zoom,
  ) {
    this.ring = plot.overlay.append("circle").attr("class", "tgp-ring");
    this.range = plot.overlay.append("path").attr("class", "tgp-range");
    plot.element.append(this.spoken);
    plot.surface.tabIndex = 0;
    plot.surface.addEventListener("keydown", (event) => {
      if (!(editing.tool === "select" ? this.select(event) : this.edit(event))) return;
      event.preventDefault();
      link.refresh();
    });
    for (const name of ["keyup", "blur"]) plot.surface.addEventListener(name, () => this.release());
  }

  private get point(): Point | undefined {
    if (this.editing.tool === "select") return this.row;
    return pointsOf(this.editing.added()).find(({ id }) => id === this.chosen);
  }

  paint(): void {
    const { plot, anchor } = this;
    const [point, scales] = [this.point, plot.scales];
    const pixel: Range = point && scales ? [scales.x(point.x), scales.y(point.y)] : [-1, -1];
    this.ring
      .attr("cx", pixel[0])
      .attr("cy", pixel[1])
      .attr("r", plot.contains(pixel) ? 10 : 0);
    const [bottom, top] = scales?.y.range() ?? [];
    const hasRange = anchor && scales && this.editing.tool === "select";
    this.range.attr(
      "d",
      hasRange ? `M${pixel[0]},${top}H${scales.x(anchor.x)}V${bottom}H${pixel[0]}z` : null,
    );
  }

  private goTo(point: Point | undefined): void {
    const { panel, scales } = this.plot;
    if (!point || !panel || !scales) return;
    if (panel.name === "fit") this.zoom.reveal(point.x);
    const said = (["x", "y"] as const).map(
      (axis) =>
        `${panel[axis].label} ${formatValue(point[axis], panel[axis], scales[axis].domain() as Range)}`,
    );
    setText(this.spoken, said.join(", "));
  }

  /** Each of these returns whether the key meant something. */
  private select({ key, shiftKey }: KeyboardEvent): boolean {
    const order = (a: Point, b: Point): number => a.x - b.x || a.id - b.id;
    const rows = pointsOf(selectable(this.editing.points(this.plot).rows, false)).sort(order);
    const page = Math.ceil(rows.length / PAGES);
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -page, PageDown: page };
    const step = { ...steps, Home: -rows.length, End: rows.length }[key];
    const placeOf = (point: Point): number => bisector(order).left(rows, point);
    const { row } = this;
    if (step) {
      const here = row ? placeOf(row) : -1;
      this.anchor = shiftKey ? (this.anchor ?? row) : undefined;
      this.row = rows[Math.max(0, Math.min(here + step, rows.length - 1))];
      this.goTo(this.row);
      if (this.anchor && this.row) {
        const size = Math.abs(placeOf(this.anchor) - placeOf(this.row)) + 1;
        setText(this.spoken, `${this.spoken.textContent}; ${size} in the range`);
      }
    } else if (row && (key === "Enter" || key === " ")) {
      // The rows that were stepped over, and not the others that share their x.
      const ends = [row, this.anchor ?? row].sort(order) as [Point, Point];
      const [first, last] = ends.map(placeOf) as Range;
      const x = ends.map((end) => end.x) as Range;
      // Of a sample, a range that takes all that is drawn between two x takes the rest there too.
      const isWhole = this.anchor && rows[first - 1]?.x !== x[0] && rows[last + 1]?.x !== x[1];
      const box =
        isWhole && this.link.get("_added")?.is_sample
          ? { panel: this.plot.name, x, y: [null, null] as [null, null] }
          : undefined;
      const ids = rows.slice(first, last + 1).map(({ id }) => id);
      this.link.send({ type: "toggle", rows: ids, ...(box && { box }) });
    } else if (row && key === "Escape") {
      this.row = this.anchor = undefined;
    } else {
      return false;
    }
    return true;
  }

  private edit({ key }: KeyboardEvent): boolean {
    const turn = { PageDown: 1, PageUp: -1 }[key];
    const [point, nudge, { scales }] = [this.point, NUDGES[key], this.plot];
    if (turn) {
      const ids = pointsOf(this.editing.added()).map(({ id }) => id);
      this.chosen = ids.at((ids.indexOf(this.chosen ?? -1) + turn) % ids.length);
      this.goTo(this.point);
    } else if (!point || !scales) {
      return false;
    } else if (nudge) {
      // While the key is down this is a drag, so that all of it is one step to undo.
      const [axis, pixels] = nudge;
      const moved = { ...point, [axis]: scales[axis].invert(scales[axis](point[axis]) + pixels) };
      this.isHeld = true;
      this.link.set({ _moving: [moved.id, moved.x, moved.y] });
      this.goTo(moved);
    } else if (key === "Delete" || key === "Backspace") {
      this.link.send({ type: "remove", rows: [], added: [point.id] });
    } else if (key === "Escape") {
      this.isHeld = false;
      this.chosen = undefined;
      this.link.set({ _moving: null });
    } else {
      return false;
    }
    return true;
  }

  private release(): void {
    const moving = this.link.get("_moving");
    if (!this.isHeld || !moving) return;
    this.isHeld = false;
    this.editing.drop(...moving);
    this.link.set({ _moving: null });
  }
}

const ofOutput = (layers: PackedLayer[] | null | undefined, output: string): Layer[] =>
  layers?.filter((layer) => layer.output === output).map(unpack) ?? [];

export class Editing {
  tool: Tool;
  /** Where a point was last dropped, until Python has answered every drop. */
  private dropped: State["_moving"] = null;
  private unanswered = 0;
  private readonly keys: Keys;
  private readonly plot: Plot;

  /** Points are picked on all the `plots`, but added and moved only on the first. */
  constructor(
    private readonly link: Link,
    private readonly plots: Plot[],
    private readonly zoom: Zoom,
  ) {
    const { has_truth, is_component, inputs } = link.get("_options");
    this.tool = is_component || inputs.length ? "select" : has_truth ? "simulate" : "add";
    this.plot = plots[0] as Plot;
    this.keys = new Keys(link, this, this.plot, zoom);
    link.on("change:_added", () => {
      this.unanswered = Math.max(this.unanswered - 1, 0);
      if (!this.unanswered) this.dropped = null;
    });
    for (const plot of plots) onGesture(plot, (from) => this.begin(plot, from));
  }

  points(plot: Plot, output = this.link.drawnOutput): Pickable {
    if (this.link.get("_options").is_component)
      return { rows: plot.panel?.layers ?? [], added: [] };
    // It goes by the result on show, whose model may read other columns than the next one's.
    if (!this.link.frame?.slice)
      return { rows: ofOutput(this.link.get("_rows"), output), added: this.added(output) };
    const [rows = [], added = []] = this.link.get("_points")?.[plot.name] ?? [];
    return { rows: rows.map(unpack), added: added.map(unpack) };
  }

  added(output = this.link.drawnOutput): Layer[] {
    const layers = ofOutput(this.link.get("_added")?.layers, output);
    const moving = this.link.get("_moving") ?? this.dropped;
    if (!moving) return layers;
    const [id, x, y] = moving;
    return layers.map((layer) => {
      const index = layer.ids.indexOf(id);
      if (index < 0) return layer;
      const rise = y - at(layer.y, index);
      const moved = (values: Float64Array, by: number): Float64Array =>
        values.map((value, other) => (other === index ? value + by : value));
      const [low, high] = [moved(layer.low, rise), moved(layer.high, rise)];
      const run = x - at(layer.x, index);
      const [left, right] = [moved(layer.left, run), moved(layer.right, run)];
      return { ...layer, x: moved(layer.x, run), y: moved(layer.y, rise), low, high, left, right };
    });
  }

  paint(): void {
    for (const { surface } of this.plots) surface.dataset.tool = this.tool;
    this.keys.paint();
  }

  private begin(plot: Plot, from: Range): Gesture {
    const { link, tool } = this;
    const { scales } = plot;
    if (!scales) return {};
    if (tool === "select" || tool === "delete") {
      return selection(link, plot, from, tool === "delete", this.points(plot));
    }
    const point = nearest(this.added(), scales, from);
    this.keys.chosen = point && idOf(point);
    link.refresh();
    if (point) return this.move(idOf(point));
    const { x, y } = this.plot.position(from);
    return {
      ...this.zoom.pan(plot, from),
      click: () => link.send(tool === "add" ? { type: "add", x, y } : { type: "simulate", x }),
    };
  }

  private move(id: number): Gesture {
    return {
      drag: (to) => {
        const { x, y } = this.plot.position(to);
        this.link.set({ _moving: [id, x, y] });
      },
      drop: (to) => {
        const { x, y } = this.plot.position(to);
        this.drop(id, x, y);
      },
      end: () => this.link.set({ _moving: null }),
    };
  }

  drop(id: number, x: number, y: number): void {
    this.dropped = [id, x, y];
    this.unanswered++;
    this.link.send({ type: "move", id, x, y });
  }
}
