// Paints one panel: axes and layers in SVG, and clouds of points on a canvas beneath.

import { axisBottom, axisLeft } from "d3-axis";
import { scaleLinear, scaleLog } from "d3-scale";
import { create } from "d3-selection";
import { h, setText, showText } from "../dom";
import type { Layer, Panel, Range, Scale } from "../protocol";
import { fitted, settle } from "./domains";
import { ticks } from "./format";
import { updateLegend } from "./legend";
import { paintCloud, pathOf, type Scales } from "./marks";

const MARGIN = { top: 6, right: 12, bottom: 36 };
const MAX_SVG_POINTS = 1000;
const CHARACTER_PX = 6.4;

const isCloud = (layer: Layer): boolean =>
  layer.role === "training" && layer.x.length > MAX_SVG_POINTS;

const scaleFor = (scale: Scale, domain: Range, pixels: Range): Scales["x"] =>
  (scale.kind === "log" ? scaleLog() : scaleLinear()).domain(domain).range(pixels);

export class Plot {
  readonly element: HTMLElement;
  /** The drawing surface, which takes the pointer and the focus. */
  readonly surface = h("div", { class: "tgp-surface", role: "img" });
  panel: Panel | undefined;
  scales: Scales | undefined;
  /** What to call the point with this id, on hover. */
  nameOf: ((id: number) => string | undefined) | undefined;

  private readonly title = h("span", { class: "tgp-title tgp-term", tabindex: "0" });
  private readonly legend = h("div", { class: "tgp-legend" });
  private readonly message = h("p", { class: "tgp-empty", hidden: "" });
  private readonly canvas = h("canvas");
  private readonly svg = create("svg").attr("aria-hidden", "true");
  private readonly xAxis = this.svg.append("g").attr("class", "tgp-axis tgp-axis-x");
  private readonly yAxis = this.svg.append("g").attr("class", "tgp-axis tgp-axis-y");
  private readonly xTitle = this.svg.append("text").attr("class", "tgp-axis-title");
  private readonly yTitle = this.svg.append("text").attr("class", "tgp-axis-title");
  // A nested svg clips its content without an id, which two views would have to keep unique.
  private readonly marks = this.svg.append("svg").attr("class", "tgp-marks");
  readonly overlay = this.svg.append("g").attr("class", "tgp-overlay");

  private domains: { x: Range; y: Range } | undefined;
  private geometry = "";
  private cloud: Layer | undefined;
  private readonly painted = new WeakMap<Element, Layer>();

  constructor(readonly name: string) {
    this.surface.append(this.canvas, this.svg.node() as Node, this.message);
    this.element = h(
      "figure",
      { class: "tgp-panel", "data-panel": name },
      this.title,
      this.surface,
      this.legend,
    );
  }

  /** Pixels of the surface, from a pointer event. */
  locate(event: MouseEvent): Range {
    const box = this.surface.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  contains([x, y]: Range): boolean {
    const [left = 0, right = 0] = this.scales?.x.range() ?? [];
    const [bottom = 0, top = 0] = this.scales?.y.range() ?? [];
    return x >= left && x <= right && y >= top && y <= bottom;
  }

  /** `steady` keeps the axes where they are; `view` is the range of x, where a zoom sets it. */
  paint(panel: Panel, steady: boolean, view?: Range): void {
    this.panel = panel;
    setText(this.title, panel.title);
    this.title.dataset.help = panel.help;
    this.surface.setAttribute(
      "aria-label",
      `${panel.title}: ${panel.y.label} against ${panel.x.label}`,
    );
    showText(this.message, panel.message);
    if (!steady) updateLegend(this.legend, panel.layers);
    this.svg.style("display", panel.message ? "none" : "");
    const { clientWidth: width, clientHeight: height } = this.surface;
    if (panel.message || !width) {
      this.domains = this.scales = undefined;
      return;
    }

    const x = view ?? (steady ? this.domains?.x : undefined) ?? panel.x.domain ?? [0, 1];
    const shown = String(x) === String(this.domains?.x) ? this.domains?.y : undefined;
    const y =
      (steady ? shown : undefined) ??
      panel.y.domain ??
      settle(shown, fitted(panel.layers, panel.y, x));
    this.domains = { x, y };

    const colour = getComputedStyle(this.canvas).color;
    const geometry = [
      width,
      height,
      x,
      y,
      panel.x.label,
      panel.y.label,
      colour,
      devicePixelRatio,
    ].join();
    const moved = geometry !== this.geometry || !this.scales;
    this.geometry = geometry;
    const scales = moved || !this.scales ? this.paintAxes(panel, x, y, width, height) : this.scales;
    this.scales = scales;
    this.paintLayers(panel.layers, scales, moved, colour);
  }

  private paintAxes(panel: Panel, x: Range, y: Range, width: number, height: number): Scales {
    const longest = (labels: Map<number, string>): number =>
      CHARACTER_PX * Math.max(3, ...[...labels.values()].map((label) => label.length));
    const [top, bottom, right] = [MARGIN.top, height - MARGIN.bottom, width - MARGIN.right];
    const yTicks = ticks(panel.y, y, Math.max(3, (bottom - top) / 42));
    const left = Math.max(longest(yTicks) + 26, width > 420 ? 58 : 0);
    const room = Math.max(longest(ticks(panel.x, x, 5)) * 1.6, 56);
    const xTicks = ticks(panel.x, x, Math.max(2, (right - left) / room));
    const scales = {
      x: scaleFor(panel.x, x, [left, right]),
      y: scaleFor(panel.y, y, [bottom, top]),
    };

    this.svg.attr("width", width).attr("height", height);
    const axes = [
      [this.xAxis, axisBottom(scales.x), xTicks, `translate(0,${bottom})`, top - bottom],
      [this.yAxis, axisLeft(scales.y), yTicks, `translate(${left},0)`, left - right],
    ] as const;
    for (const [group, axis, labels, transform, gridLength] of axes) {
      axis.tickValues(labels.keys()).tickFormat((value) => labels.get(+value) ?? "");
      group
        .attr("transform", transform)
        .call(axis.tickSizeInner(gridLength).tickSizeOuter(0).tickPadding(5));
    }
    this.xTitle
      .attr("x", (left + right) / 2)
      .attr("y", height - 5)
      .text(panel.x.label);
    this.yTitle
      .attr("transform", `translate(12,${(top + bottom) / 2}) rotate(-90)`)
      .text(panel.y.label);
    const box = { x: left, y: top, width: Math.max(right - left, 1), height: bottom - top };
    for (const [name, value] of Object.entries(box)) this.marks.attr(name, value);
    this.marks.attr("viewBox", Object.values(box).join(" "));
    return scales;
  }

  private paintLayers(layers: Layer[], scales: Scales, moved: boolean, colour: string): void {
    const painted = this.painted;
    this.marks
      .selectAll<SVGPathElement, Layer>("path")
      .data(layers.filter((layer) => !isCloud(layer)))
      .join("path")
      .each(function (layer) {
        if (!moved && painted.get(this) === layer) return;
        painted.set(this, layer);
        this.setAttribute("class", `tgp-${layer.kind} tgp-role-${layer.role}`);
        this.setAttribute("d", pathOf(layer, scales));
      });

    const cloud = layers.find(isCloud);
    if (!moved && cloud === this.cloud) return;
    this.cloud = cloud;
    this.canvas.width = cloud ? this.surface.clientWidth * devicePixelRatio : 0;
    this.canvas.height = cloud ? this.surface.clientHeight * devicePixelRatio : 0;
    const context = this.canvas.getContext("2d");
    context?.scale(devicePixelRatio, devicePixelRatio);
    if (context && cloud) paintCloud(context, cloud, scales, colour);
  }
}
