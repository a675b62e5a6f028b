import assert from "node:assert/strict";
import { test } from "node:test";
import { pathOf } from "../src/plot/marks";
import { type Frame, numbers, type PackedLayer, panelsOf, unpack } from "../src/protocol";
import { layer, SCALES } from "./support";

/** As a part of a larger message, and so not aligned. */
function received(values: number[], text = ""): DataView {
  const bytes = [
    ...new Uint8Array(Float64Array.from(values).buffer),
    ...new TextEncoder().encode(text),
  ];
  return new DataView(Uint8Array.from([7, 7, 7, ...bytes, 7]).buffer, 3, bytes.length);
}

test("numbers are read wherever they lie, and null is none", () => {
  assert.deepEqual([...numbers(received([1.5, Number.NaN]))], [1.5, Number.NaN]);
  assert.equal(numbers(null).length, 0);
});

test("a layer is unpacked once", () => {
  const packed = { kind: "points", x: received([1, 2]), y: null } as PackedLayer;
  assert.deepEqual([...unpack(packed).x], [1, 2]);
  assert.equal(unpack(packed), unpack(packed));
});

test("a frame is a count, that many numbers, and JSON that points among them", () => {
  const none = Object.fromEntries(
    ["low", "high", "ids", "values", "states", "left", "right"].map((n) => [n, [4, 4]]),
  );
  const text = JSON.stringify([
    { title: "δ at 5 °C", layers: [{ x: [0, 2], y: [2, 4], ...none }] },
  ]);
  const frame = { panels: received([4, 1, 2, 30, 40], text) } as Frame;
  const [{ title, layers }] = panelsOf(frame);
  assert.equal(title, "δ at 5 °C");
  assert.deepEqual(
    [[...layers[0].x], [...layers[0].y], [...layers[0].low]],
    [[1, 2], [30, 40], []],
  );
  assert.equal(panelsOf(frame), panelsOf(frame));
  assert.deepEqual(panelsOf(null), []);
});

test("a curve breaks at a gap, and a far point stays drawable", () => {
  const curve = layer("line", { x: [0, 1, 2, 3, 4], y: [0, 1, Number.NaN, 3, 1e30] });
  assert.equal(pathOf(curve, SCALES), "M0,100L10,90M30,70L40,-100000");
});
