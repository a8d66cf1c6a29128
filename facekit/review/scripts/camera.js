// One parallel camera for photos and scans. Its axes are the screen's right, its down and, for scans, the direction
// towards the viewer. Each change gives a new camera.

export const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
export const along = (a, b, times) => a.map((value, i) => value + times * b[i]);
export const minus = (a, b) => along(a, b, -1);
export const distance = (a, b) => Math.hypot(...minus(a, b));

const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const side = (size) => Math.max(Math.min(...size), 100);

// Rodrigues' formula. A vector of a photo turns about z.
function rotated(vector, axis, angle) {
  const [v, cosine] = [[...vector, 0].slice(0, 3), Math.cos(angle)];
  const inPlane = along(v.map((value) => value * cosine), cross(axis, v), Math.sin(angle));
  return along(inPlane, axis, dot(axis, v) * (1 - cosine)).slice(0, vector.length);
}

export class Camera {
  // `span` is the length, in the item's units, that the shorter side of the picture shows.
  constructor({ centre, axes, span, size }) {
    Object.assign(this, { centre, axes, span, size, scale: side(size) / span, middle: size.map((length) => length / 2) });
  }

  with(changes) {
    return new Camera({ ...this, ...changes });
  }

  project(point) {
    return this.middle.map((value, i) => value + this.scale * dot(minus(point, this.centre), this.axes[i]));
  }

  // The point that shows at a place of the screen, as far from the viewer as `through`.
  lift(at, through = this.centre) {
    const [x, y] = minus(at, this.project(through)).map((value) => value / this.scale);
    return along(along(through, this.axes[0], x), this.axes[1], y);
  }

  panned(pixels) {
    return this.with({ centre: this.lift(minus(this.middle, pixels)) });
  }

  zoomed(factor, at = this.middle) {
    const pivot = this.lift(at);
    return this.with({ centre: along(pivot, minus(this.centre, pivot), 1 / factor), span: this.span / factor });
  }

  // The pivot stays where it is on the screen.
  turned(axis, angle, pivot = this.centre) {
    const centre = along(pivot, rotated(minus(this.centre, pivot), axis, angle), 1);
    return this.with({ centre, axes: this.axes.map((own) => rotated(own, axis, angle)) });
  }
}
