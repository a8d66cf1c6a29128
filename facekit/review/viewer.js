// One item and its points. Points are drawn in SVG; behind them lies the photo, or the scan.
// Each request names the point and the state that the person saw, and the server refuses it if they have changed.

import { boxBetween, corners } from "facekit-review/boxes.js";
import { Camera, along, distance, minus } from "facekit-review/camera.js";
import { Gate } from "facekit-review/gate.js";
import { Intent } from "facekit-review/intent.js";
import { Pointers } from "facekit-review/pointers.js";

const HIT_PIXELS = 8;
const NUDGE_PIXELS = 2;
const NUDGE_PAUSE_MS = 400;
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

function arrowPath(from, to, clear) {
  const length = from && to && distance(from, to);
  if (!(length > 2 * clear + 6)) return "";
  const [x, y] = minus(to, from).map((value) => value / length);
  const tip = along(to, [x, y], -clear);
  const barb = (out) => along(along(tip, [x, y], -7), [-y, x], out);
  return `M${along(from, [x, y], clear)}L${tip}M${barb(4)}L${tip}L${barb(-4)}`;
}

export default {
  template: `
    <div class="viewer" :class="{ live: editable }" :data-ready="ready" :data-row="view.row" :data-column="view.column"
         @contextmenu.prevent @wheel.prevent="wheel" @pointerdown="press" @pointermove="pointers.move($event.pointerId, at($event))"
         @pointerup="pointers.release($event.pointerId)" @pointercancel="pointers.release($event.pointerId, true)">
      <canvas ref="canvas" v-show="solid"></canvas>
      <svg v-if="camera">
        <image v-if="photo" :href="photo.src" x="-0.5" y="-0.5" :width="photo.naturalWidth"
               :height="photo.naturalHeight" :transform="placement" />
        <g v-show="!bare">
          <template v-for="box in boxes">
            <polygon :points="box.corners.join(' ')" :class="['box', { own: box.own, new: box.new }]" />
            <text v-if="!box.own" :x="box.corners[0][0] + 4" :y="box.corners[0][1] + 15" class="box-name">{{ box.name }}</text>
          </template>
          <polyline v-for="line in lines" :points="line" class="curve" />
          <g v-for="offer in offers" :class="['offer', { part: offer.part }]">
            <path :d="offer.path" /><circle :cx="offer.at[0]" :cy="offer.at[1]" r="3" />
          </g>
          <circle v-for="mark in others" :cx="mark.at[0]" :cy="mark.at[1]" :r="editable ? 4 : 1.6"
                  :class="['mark', mark.status, { covered: mark.covered, occluded: mark.occluded }]" :data-column="mark.column">
            <title>{{ mark.name }}</title>
          </circle>
          <circle v-if="focus?.at && view.radius" :cx="focus.at[0]" :cy="focus.at[1]"
                  :r="view.radius * camera.scale" class="radius" />
          <path v-if="arrow" :d="arrow" class="arrow" />
          <g v-for="rater in view.raters" class="rater" :transform="'translate(' + camera.project(rater.point) + ')'">
            <path d="M-5 0L0 -5L5 0L0 5Z" /><text x="8" y="-6">{{ rater.name }}</text>
          </g>
          <circle v-for="(at, kind) in extras" :cx="at[0]" :cy="at[1]" r="6" :class="['extra', kind]" />
          <g v-if="focus?.at" :class="['focus', focus.status, { covered: focus.covered, occluded: focus.occluded }]"
             :transform="'translate(' + focus.at + ')'">
            <circle r="9" /><circle r="2" />
          </g>
          <text v-if="ghost?.from" :x="marks[ghost.column].at[0] + 14" :y="marks[ghost.column].at[1] + 22" class="length">{{ length }}</text>
        </g>
      </svg>
      <p v-if="note" class="note">{{ note }}</p>
    </div>`,
  props: { view: Object, editable: Boolean },
  // A ghost is a point on its way: { column, from, position }, and the request's serial once it is sent.
  data: () => ({
    camera: null, photo: null, solid: false, ready: false, bare: false, preview: false,
    drawing: false, sketch: null, ghost: null, covered: [], failure: "", hint: "",
  }),

  computed: {
    points() {
      const points = this.view.points.map((point, column) => (this.preview && this.view.offers[column]) || point);
      if (this.ghost) points[this.ghost.column] = this.ghost.position;
      return points;
    },
    marks() {
      return this.points.map((point, column) => ({
        column, at: point && this.camera.project(point), name: this.view.names[column],
        status: this.preview && this.view.offers[column] ? "suggested" : this.view.status[column],
        covered: this.covered[column], occluded: this.view.occluded.includes(column),
      }));
    },
    others() {
      return this.marks.filter((mark) => mark.at && mark.column !== this.view.column);
    },
    focus() {
      return this.marks[this.view.column];
    },
    extras() {
      const extras = Object.entries(this.preview ? {} : this.view.extras);
      return Object.fromEntries(extras.map(([kind, point]) => [kind, this.camera.project(point)]));
    },
    offers() {
      const moves = ([column, point]) => distance(point, this.view.points[column]) > 0;
      return Object.entries(this.preview ? {} : this.view.offers).filter(moves).map(([column, point]) => {
        const at = this.camera.project(point);
        return { at, path: arrowPath(this.marks[column].at, at, 5), part: this.view.part.includes(Number(column)) };
      });
    },
    boxes() {
      const boxes = [...this.view.boxes, ...(this.sketch ? [{ box: this.sketch, new: true }] : [])];
      return boxes.map((box) => ({ ...box, corners: corners(box.box).map((corner) => this.camera.project(corner)) }));
    },
    lines() {
      return this.view.curves.map((curve) => curve.map((column) => this.marks[column].at).filter(Boolean).join(" "));
    },
    arrow() {
      const { original, suggested } = this.extras;
      return suggested ? arrowPath(this.focus.at, suggested, 10) : arrowPath(original, this.focus?.at, 10);
    },
    placement() {
      const origin = this.camera.project([0, 0]);
      return `matrix(${[[1, 0], [0, 1]].map((step) => minus(this.camera.project(step), origin))},${origin})`;
    },
    length() {
      return Number(distance(this.ghost.position, this.ghost.from).toPrecision(3)) + this.view.unit;
    },
    note() {
      const preview = this.preview && "Shift + A accepts the green points as they show here. V goes back.";
      const behind = this.editable && this.covered[this.view.column] && "The picked point lies behind the surface.";
      const drawing = this.drawing && "Drag a box around the missed object. Esc cancels.";
      const placing = this.view.placing && `Click ${this.focus.name}. X marks it absent, and N skips it.`;
      return this.hint || this.view.note || this.failure || preview || drawing || placing || behind;
    },
  },

  watch: {
    view(now, before) {
      const elsewhere = now.seen !== before.seen || now.column !== before.column;
      // A drag names its own point, so it outlives a change of the picked one.
      if (now.seen !== before.seen) this.pointers.cancel();
      if (this.ghost && (this.ghost.serial <= now.answered || (elsewhere && !this.pointers.grip))) this.ghost = null;
      if (now.seen !== before.seen) this.preview = this.drawing = false;
      if (elsewhere) this.hint = "";
      if (now.row !== before.row) this.load();
      if (now.aim !== before.aim) this.aim();
      this.gate.update(now.answered, this.ready);
    },
    camera() {
      if (this.solid) this.frame ??= requestAnimationFrame(this.render);
      this.findCovered();
    },
    points: "findCovered",
  },

  created() {
    this.gate = new Gate();
    this.pointers = new Pointers({
      click: this.click,
      drag: this.drag,
      drop: (grip) => (grip.draws ? this.sendSketch() : grip.mark && this.sendGhost()),
      cancel: () => ((this.sketch = null), this.ghost?.serial || (this.ghost = null)),
      pinch: (factor, at, step) => (this.camera = this.camera.panned(step).zoomed(factor, at)),
    });
  },

  mounted() {
    new ResizeObserver(() => (this.camera = this.camera.with({ size: this.size() }))).observe(this.$el);
    if (this.editable) {
      this.intent = new Intent();
      document.addEventListener("keydown", this.key, true);
      document.addEventListener("pointerdown", () => (this.gate.forget(), this.finishNudge()), true);
      document.addEventListener("review-command", (event) => this.intent.repeats(event) || this.command(event.detail.key));
    }
    this.aim();
    this.load();
  },

  methods: {
    size() {
      return [this.$el.clientWidth, this.$el.clientHeight];
    },
    aim(whole = this.view.wide) {
      this.whole = whole;
      this.camera = new Camera({ ...(whole ? this.view.whole : this.view.close), axes: this.view.axes, size: this.size() });
    },
    // A scan spins about its upright, and a photo in its plane, both around the picked point.
    spin(angle) {
      this.camera = this.camera.turned(this.view.up, -angle, this.points[this.view.column] ?? undefined);
    },
    tilt(angle) {
      if (this.camera.axes.length === 2) return;
      this.camera = this.camera.turned(this.camera.axes[0], -angle, this.points[this.view.column] ?? undefined);
    },

    async load() {
      const { url } = this.view;
      const turn = (this.loading = {});
      [this.photo, this.solid, this.ready, this.covered, this.failure] = [null, false, false, [], ""];
      try {
        if (url && this.view.axes.length === 2) {
          const photo = Object.assign(new Image(), { src: url });
          await photo.decode();
          if (turn === this.loading) this.photo = photo;
        } else if (url) {
          const { Stage, loadParts } = await import("facekit-review/stage.js");
          const parts = await loadParts(url);
          if (turn !== this.loading) return;
          (this.stage ??= new Stage(this.$refs.canvas)).show(parts, this.view);
          this.solid = true;
          this.render();
          this.findCovered();
        }
      } catch (error) {
        if (turn === this.loading) this.failure = `This item cannot be drawn: ${error.message}`;
      }
      await this.$nextTick();
      if (turn !== this.loading) return;
      [this.ready, this.hint] = [true, ""];
      this.gate.update(this.view.answered, true);
    },
    render() {
      this.frame = null;
      if (this.solid) this.stage.render(this.camera);
    },
    findCovered() {
      clearTimeout(this.resting);
      this.resting = setTimeout(() => this.solid && (this.covered = this.stage.surface.hides(this.points, this.camera.axes)), 120);
    },

    send(name, details, leaves) {
      const serial = this.gate.serial(leaves);
      this.$emit(name, { ...details, seen: this.view.seen, picked: this.view.column, serial });
      return serial;
    },
    sendGhost() {
      const ghost = this.ghost;
      if (!ghost || ghost.serial) return;
      if (ghost.from && !distance(ghost.from, ghost.position)) this.ghost = null;
      else ghost.serial = this.send("place", ghost, ghost.column !== this.view.column || this.view.placing);
    },
    sendSketch() {
      const box = this.sketch;
      this.sketch = null;
      if (!this.drawing || Math.min(box[2], box[3]) * this.camera.scale < HIT_PIXELS) return;
      this.drawing = false;
      this.send("box", { box }, true);
    },
    togglePreview() {
      this.preview = !this.preview && Object.keys(this.view.offers).length > 0;
      if (this.preview) this.aim(true);
    },
    // While a box is drawn, the whole photo shows.
    toggleDrawing() {
      [this.drawing, this.preview] = [!this.drawing && Boolean(this.photo), false];
      if (!this.drawing) return;
      const [size, stage] = [this.photoSize(), this.size()];
      const span = 1.05 * Math.min(...stage) * Math.max(...size.map((length, i) => length / stage[i]));
      this.camera = this.camera.with({ centre: size.map((length) => length / 2), span, axes: this.view.axes });
    },
    photoSize() {
      return [this.photo.naturalWidth, this.photo.naturalHeight];
    },
    // Put the ghost of a point at a position. A move that is not yet sent keeps its start.
    carry(column, position) {
      const going = this.ghost?.column === column && !this.ghost.serial;
      this.ghost = { column, position, from: going ? this.ghost.from : this.points[column] };
      this.hint = "";
    },
    command(key) {
      if (key === "v") return this.togglePreview();
      if (key === "b") return this.toggleDrawing();
      const kind = this.view.keys[key];
      if (this.drawing && kind !== "go") return;
      const run = () => (this.finishNudge(), this.send("command", { key }, true));
      if (!this.gate.pass(kind, run) && !this.ready) this.hint = "Nothing was saved: wait until the item shows.";
    },

    at(event) {
      const box = this.$el.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    },
    wheel(event) {
      this.camera = this.camera.zoomed(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.0015)), this.at(event));
    },
    press(event) {
      const at = this.at(event);
      const shown = this.editable && this.ready && !this.bare && !this.preview;
      const meant = shown && event.button === 0 && !this.intent.dismisses(event);
      const [edits, draws] = [meant && !this.drawing, meant && this.drawing && this.gate.open];
      const gap = (mark) => distance(mark.at, at) - (mark === this.focus ? 4 : 0);
      const reachable = this.marks.filter((mark) => mark.at && (!mark.covered || mark === this.focus) && gap(mark) < HIT_PIXELS);
      const mark = edits && !event.shiftKey ? reachable.sort((a, b) => gap(a) - gap(b))[0] : null;
      const places = edits && this.gate.open && Boolean(this.focus);
      this.pointers.press(event.pointerId, at, { mark, places, draws, other: event.button !== 0 || event.shiftKey });
      this.$el.setPointerCapture(event.pointerId);
    },
    click({ mark, places, start }) {
      if (this.intent?.doubled) return;
      if (mark) return mark.column === this.view.column || this.send("pick", { column: mark.column }, true);
      if (!places) return;
      const position = this.solid ? this.stage.hit(start, this.camera) : this.photo && this.onPhoto(this.camera.lift(start));
      if (!position) return this.solid && (this.hint = "There is no surface at that place.");
      this.carry(this.view.column, position);
      this.sendGhost();
    },
    onPhoto(point) {
      const size = this.photoSize();
      return point.every((value, i) => value >= -0.5 && value <= size[i] - 0.5) && point;
    },
    drag({ mark, draws, start, other }, at, step) {
      if (draws) {
        this.sketch = boxBetween(this.camera.lift(start), this.camera.lift(at), this.photoSize());
      } else if (mark) {
        const [point, goal] = [this.points[mark.column], along(mark.at, minus(at, start), 1)];
        this.carry(mark.column, this.solid ? this.stage.surface.walk(point, goal, this.camera) : this.camera.lift(goal, point));
      } else if (other === (this.camera.axes.length === 3)) {
        this.camera = this.camera.panned(step);
      } else {
        this.spin(step[0] / 160);
        this.tilt(step[1] / 160);
      }
    },

    // A run of arrow keys is one decision. It is sent after a pause, or before whatever the person does next.
    nudge(direction) {
      const [column, pixels] = [this.view.column, direction.map((value) => NUDGE_PIXELS * value)];
      const point = this.points[column];
      if (!point || this.preview || this.drawing || this.bare || this.pointers.grip) return;
      const flat = () => this.camera.lift(along(this.camera.project(point), pixels, 1), point);
      const position = this.solid ? this.stage.surface.nudge(point, pixels, this.camera) : flat();
      if (position === point) return (this.hint = "The surface ends there, or is seen edge-on. Turn it to go on.");
      this.carry(column, position);
      clearTimeout(this.nudging);
      this.nudging = setTimeout(this.finishNudge, NUDGE_PAUSE_MS);
    },
    finishNudge() {
      clearTimeout(this.nudging);
      if (!this.pointers.grip) this.sendGhost();
    },
    key(event) {
      const key = this.intent.key(event);
      const zoom = (factor) => (this.camera = this.camera.zoomed(factor));
      const [arrow, turn] = [ARROWS[key?.replace("shift+", "")], Math.PI / 12];
      const search = () => document.querySelector(".filter-item input");
      const looking = {
        "+": () => zoom(1.3), "=": () => zoom(1.3), "-": () => zoom(1 / 1.3),
        q: () => this.spin(turn), e: () => this.spin(-turn), w: () => this.tilt(-turn), s: () => this.tilt(turn),
        f: () => this.aim(!this.whole), h: () => (this.bare = !this.bare), v: () => this.command("v"),
        b: () => this.command("b"), escape: () => (this.drawing = this.preview = false),
        "/": () => (search().focus(), search().select()),
      }[key];
      if (arrow && event.shiftKey) this.camera = this.camera.panned(arrow.map((value) => -40 * value));
      else if (arrow) this.gate.pass("nudge", () => this.nudge(arrow));
      else if (looking) looking();
      else if (!Object.hasOwn(this.view.keys, key)) return;
      else if (!event.repeat) this.command(key);
      event.preventDefault();
      event.stopPropagation();
    },
  },
};
