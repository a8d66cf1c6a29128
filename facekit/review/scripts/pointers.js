// Turns presses, moves and releases into clicks, drags and pinches. Places are pixels of the viewer.

import { along, distance, minus } from "./camera.js";

const CLICK_PIXELS = 3;

export class Pointers {
  places = new Map();
  grip = null;

  // `on` has click(grip), drag(grip, at, step), drop(grip), pinch(factor, at, step) and cancel().
  constructor(on) {
    this.on = on;
  }

  // `grip` is what the handlers get back. A second finger makes a pinch of whatever the first had begun.
  press(id, at, grip) {
    this.places.set(id, at);
    if (this.places.size > 1) this.cancel();
    else this.grip = { ...grip, start: at, moved: false };
  }

  move(id, at) {
    const [last, grip] = [this.places.get(id), this.grip];
    if (!last || (grip && !(grip.moved ||= distance(at, grip.start) > CLICK_PIXELS))) return;
    this.places.set(id, at);
    const other = [...this.places].find(([key]) => key !== id)?.[1];
    if (grip) {
      this.on.drag(grip, at, minus(at, last));
    } else if (other && distance(at, other) && distance(last, other)) {
      const step = minus(at, last).map((value) => value / 2);
      this.on.pinch(distance(at, other) / distance(last, other), along(at, minus(other, at), 0.5), step);
    }
  }

  release(id, cancelled = false) {
    const grip = this.grip;
    this.places.delete(id);
    this.grip = null;
    if (grip && cancelled) this.on.cancel();
    else if (grip) grip.moved ? this.on.drop(grip) : this.on.click(grip);
  }

  cancel() {
    if (this.grip) this.on.cancel();
    this.grip = null;
  }
}
