// The frames along one slider, and the blend at any value between them.

import { bisector } from "d3-array";
import { type Frame, panelsOf, type Range, type Reading, type SliderSpec } from "../protocol";
import { compact, written } from "../readings";
import { mix, mixPanels, mixSizes } from "./geometry";

const byValue = bisector<[number, Frame], number>(([value]) => value);

function mixReadings(near: Reading, far: Reading | undefined, share: number): Reading {
  if (!near.pattern || far?.pattern !== near.pattern) return near;
  const figures = near.figures.map(([format, value], index): Reading["figures"][number] => {
    const other = far.figures[index]?.[1] ?? value;
    return [format, (format === "nats" ? mix : mixSizes)(value, other, share)];
  });
  return { ...near, figures, text: written(near.pattern, figures) };
}

function mixFrames(near: Frame, far: Frame, share: number): Frame {
  const namesake = <T extends { name: string }>(own: T, others: T[]): T | undefined =>
    others.find(({ name }) => name === own.name);
  return {
    ...near,
    panels: panelsOf(near).map((own) => mixPanels(own, namesake(own, panelsOf(far)), share)),
    readings: near.readings.map((own) => mixReadings(own, namesake(own, far.readings), share)),
    sliders: near.sliders.map((own) => {
      const other = namesake(own, far.sliders)?.value ?? own.value;
      return { ...own, value: (own.log ? mixSizes : mix)(own.value, other, share) };
    }),
  };
}

export class Track {
  /** In order of value. */
  readonly frames: [value: number, frame: Frame][] = [];
  stretches: Range[] = [];
  private last: [value: number, frame: Frame] | undefined;

  constructor(readonly slider: SliderSpec) {}

  add(value: number, frame: Frame): void {
    this.frames.splice(byValue.left(this.frames, value), 0, [value, frame]);
    this.last = undefined;
  }

  position(value: number): number {
    return this.slider.log ? Math.log10(value) : value;
  }

  /** The ends of a slider are rounded a little differently on each side. */
  private within(value: number): number | undefined {
    const slack = 0.01 * Math.abs(value);
    const found = this.stretches.find(([low, high]) => value >= low && value <= high);
    const [least, most] = this.slider.range;
    const isAtAnEnd = value <= least + slack || value >= most - slack;
    if (found || !isAtAnEnd) return found && value;
    return this.stretches.flat().find((end) => Math.abs(end - value) <= slack);
  }

  covers(value: number): boolean {
    return this.within(value) !== undefined;
  }

  /** The two frames around a value, the nearer first, and the share of the other. */
  around(value: number): [near: [number, Frame], far: [number, Frame], share: number] | undefined {
    const index = Math.min(Math.max(byValue.left(this.frames, value), 1), this.frames.length - 1);
    const [left, right] = [this.frames[index - 1], this.frames[index]];
    if (!left || !right) return undefined;
    const [start, end] = [this.position(left[0]), this.position(right[0])];
    const share = Math.min(Math.max((this.position(value) - start) / (end - start), 0), 1);
    return share <= 0.5 ? [left, right, share] : [right, left, 1 - share];
  }

  blend(value: number): Frame | undefined {
    if (this.last?.[0] === value) return this.last[1];
    const found = this.covers(value) && this.around(value);
    if (!found) return undefined;
    const [[nearValue, near], [farValue, far], share] = found;
    const [low, high] = [nearValue, farValue].sort((a, b) => a - b).map(compact);
    const frame: Frame = {
      ...mixFrames(near, far, share),
      preview:
        `Preview: the curves and numbers are blended from the results at ${low} and ${high}. ` +
        "The words are those of the nearer one.",
      words_at: `${this.slider.label.replace(/^./, (first) => first.toLowerCase())} ${compact(nearValue)}`,
      offers_average: false,
      offers_repair: false,
    };
    this.last = [value, frame];
    return frame;
  }
}
