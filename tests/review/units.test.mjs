// The page's logic that needs no browser. tests/review/test_units.py runs it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { boxBetween } from "../../facekit/review/scripts/boxes.js";
import { Camera, distance } from "../../facekit/review/scripts/camera.js";
import { Gate } from "../../facekit/review/scripts/gate.js";
import { Pointers } from "../../facekit/review/scripts/pointers.js";

const close = (one, other) => assert.ok(distance(one, other) < 1e-9, `${one} is not ${other}`);
const AXES = [[1, 0, 0], [0, -1, 0], [0, 0, 1]];

test("a camera lifts what it projects, and zooms and turns around a fixed place", () => {
  const [camera, point] = [new Camera({ centre: [1, 2, 3], axes: AXES, span: 50, size: [400, 200] }), [11, 7, -4]];
  close(camera.project(point), [240, 80]);
  const turned = camera.turned([0, 1, 0], 1, point);
  close(turned.project(point), [240, 80]);
  close(turned.axes[1], AXES[1]);
  close(turned.project(turned.lift([5, 6], point)), [5, 6]);
  close(camera.zoomed(2, [240, 80]).project([12, 7, -4]), [248, 80]);
  close(camera.panned([3, 4]).project(point), [243, 84]);
});

test("a gate drops decisions on a point unseen, and keeps nudges for the point that comes", () => {
  const [gate, ran] = [new Gate(), []];
  const pass = (kind) => gate.pass(kind, () => ran.push(kind));
  assert.equal(pass("decide"), false);
  gate.update(0, true);
  const serial = gate.serial(true);
  assert.deepEqual(["decide", "confirm", "nudge", "confirm", "confirm"].map(pass), [false, false, true, true, false]);
  gate.update(serial, false);
  assert.deepEqual(ran, []);
  gate.update(serial, true);
  assert.deepEqual(ran, ["nudge", "confirm"]);
  gate.serial(false);
  assert.ok(gate.open);
});

test("pointers tell a shaky click from a drag, and a second finger cancels either", () => {
  const events = [];
  const pointers = new Pointers(new Proxy({}, { get: (_, name) => (first) => events.push(name === "pinch" ? first : name) }));
  for (const x of [2, 9]) {
    pointers.press(1, [0, 0], {});
    pointers.move(1, [x, 0]);
    pointers.release(1);
  }
  pointers.press(1, [0, 0], {});
  pointers.press(2, [10, 0], {});
  pointers.move(2, [30, 0]);
  [1, 2].forEach((id) => pointers.release(id));
  assert.deepEqual(events, ["click", "drag", "drop", "cancel", 3]);
});

test("a box is drawn from any corner, and ends at the photo's edge", () => {
  assert.deepEqual(boxBetween([90, 5], [20, -7], [80, 60]), [20, 0, 60, 5]);
});
