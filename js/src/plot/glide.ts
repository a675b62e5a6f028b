// Axes that were held still during a drag glide to their new ranges, and do not jump.

import type { Range, Scale } from "../protocol";

const DURATION_MS = 250;

export interface Domains {
  x: Range;
  y: Range;
}

function between(from: Range, to: Range, share: number, scale: Scale): Range {
  const move = (a: number, b: number): number =>
    scale.kind === "log" ? a * (b / a) ** share : a + share * (b - a);
  return [move(from[0], to[0]), move(from[1], to[1])];
}

export class Glide {
  private readonly began = performance.now();

  constructor(
    private readonly from: Domains,
    readonly to: Domains,
  ) {}

  static isWanted(from: Domains, to: Domains): boolean {
    const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    return !isCalm && JSON.stringify(from) !== JSON.stringify(to);
  }

  /** Nothing once it has arrived. */
  now(scales: { x: Scale; y: Scale }): Domains | undefined {
    const time = (performance.now() - this.began) / DURATION_MS;
    if (time >= 1) return undefined;
    const share = time * time * (3 - 2 * time);
    const { from, to } = this;
    return { x: between(from.x, to.x, share, scales.x), y: between(from.y, to.y, share, scales.y) };
  }
}
