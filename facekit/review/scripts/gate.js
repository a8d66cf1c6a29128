// Holds input back while the page is on its way to another point, so that nothing is decided on a point unseen.

export class Gate {
  sent = 0;
  leaving = 0; // the last request that may change the picked point
  answered = 0;
  drawn = false;
  waiting = [];

  // Whether the screen shows the point that input would act on.
  get open() {
    return this.drawn && this.answered >= this.leaving && !this.waiting.length;
  }

  // The number for a request.
  serial(leaves) {
    this.sent += 1;
    if (leaves) this.leaving = this.sent;
    return this.sent;
  }

  // Run an input now, or in its turn, or never. Returns false if it was dropped.
  //   nudge:  means the point that comes, and waits for it.
  //   decide: needs a point that was seen. Only `confirm` may follow a nudge that waits, as Enter does.
  //   go:     decides nothing, and only keeps its place in the order.
  pass(kind, run) {
    if (this.open || (kind === "go" && !this.waiting.length)) run();
    else if (kind === "decide" || (kind === "confirm" && this.waiting.at(-1)?.kind !== "nudge")) return false;
    else this.waiting.push({ kind, run });
    return true;
  }

  // Take the state of the page, and run what has waited for it.
  update(answered, drawn) {
    Object.assign(this, { answered, drawn });
    while (this.waiting.length && this.drawn && this.answered >= this.leaving) this.waiting.shift().run();
  }

  forget() {
    this.waiting = [];
  }
}
