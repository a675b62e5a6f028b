// Adding, moving, selecting and deleting held-out points on the panel that shows them.

import type { Link } from "../link";
import { at, type Layer, type Range, type State, unpack } from "../protocol";
import { type Gesture, onGesture } from "./gesture";
import { idOf, nearest, pixelOf } from "./picking";
import type { Plot } from "./plot";
import { type Pickable, selection } from "./selecting";
import type { Zoom } from "./zoom";

export type Tool = "add" | "simulate" | "select" | "delete";

const NUDGES: Record<string, Range> = {
  ArrowLeft: [-4, 0],
  ArrowRight: [4, 0],
  ArrowUp: [0, -4],
  ArrowDown: [0, 4],
};

export class Editing {
  tool: Tool;
  private chosen: number | undefined;
  /** Where a point was dropped, until Python confirms it. */
  private dropped: State["_moving"] = null;
  private readonly ring;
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
    this.ring = this.plot.overlay.append("circle").attr("class", "tgp-ring");
    link.on("change:_added", () => {
      this.dropped = null;
    });
    for (const plot of plots) onGesture(plot, (from) => this.begin(plot, from));
    this.plot.surface.addEventListener("keydown", (event) => {
      if (this.press(event.key)) event.preventDefault();
    });
  }

  points(plot: Plot): Pickable {
    const { is_component, inputs } = this.link.get("_options");
    if (is_component) return { rows: plot.panel?.layers ?? [], added: [] };
    if (!inputs.length)
      return { rows: this.link.get("_rows")?.map(unpack) ?? [], added: this.added() };
    const [rows = [], added = []] = this.link.get("_points")?.[plot.name] ?? [];
    return { rows: rows.map(unpack), added: added.map(unpack) };
  }

  private added(): Layer[] {
    const layers = this.link.get("_added")?.layers.map(unpack) ?? [];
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
      return {
        ...layer,
        x: moved(layer.x, x - at(layer.x, index)),
        y: moved(layer.y, rise),
        low,
        high,
      };
    });
  }

  paint(): void {
    for (const { surface } of this.plots) surface.dataset.tool = this.tool;
    const pixel = this.chosenPixel();
    const [x, y] = pixel ?? [0, 0];
    this.ring
      .attr("cx", x)
      .attr("cy", y)
      .attr("r", pixel && this.plot.contains(pixel) ? 10 : 0);
  }

  private chosenPixel(): Range | undefined {
    const { scales } = this.plot;
    return scales && pixelOf(this.added(), scales, this.chosen ?? -1);
  }

  private begin(plot: Plot, from: Range): Gesture {
    const { link, tool } = this;
    const { scales } = plot;
    if (!scales) return {};
    if (tool === "select" || tool === "delete") {
      return selection(link, plot, from, tool === "delete", this.points(plot));
    }
    const point = nearest(this.added(), scales, from);
    this.chosen = point && idOf(point);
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
      drop: (to) => this.drop(id, to),
      end: () => this.link.set({ _moving: null }),
    };
  }

  private drop(id: number, pixel: Range): void {
    const { x, y } = this.plot.position(pixel);
    this.dropped = [id, x, y];
    this.link.send({ type: "move", id, x, y });
  }

  /** Whether the key meant something. */
  private press(key: string): boolean {
    const turn = { PageDown: 1, PageUp: -1 }[key];
    const [pixel, id, nudge] = [this.chosenPixel(), this.chosen, NUDGES[key]];
    if (turn) {
      const ids = this.added().flatMap((layer) => [...layer.ids]);
      this.chosen = ids.at((ids.indexOf(id ?? -1) + turn) % ids.length);
    } else if (!pixel || id === undefined) {
      return false;
    } else if (nudge) {
      this.drop(id, [pixel[0] + nudge[0], pixel[1] + nudge[1]]);
    } else if (key === "Delete" || key === "Backspace") {
      this.link.send({ type: "remove", rows: [], added: [id] });
    } else if (key === "Escape") {
      this.chosen = undefined;
    } else {
      return false;
    }
    this.link.refresh();
    return true;
  }
}
