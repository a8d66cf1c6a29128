// Tells input that is meant for the item from input that is meant for a menu, a field or the window.

const SETTLING_MS = 150;
const DOUBLE_CLICK_MS = 350;
const DOUBLE_CLICK_PIXELS = 12;

export class Intent {
  tabbed = false;
  focusedAt = -Infinity;
  doubled = false; // The last press was the second half of a double click, and may have met something new.

  constructor() {
    addEventListener("focus", (event) => (this.focusedAt = event.timeStamp));
    addEventListener("pointerdown", (event) => this.press(event), true);
    addEventListener("mousedown", (event) => this.mouse && (this.doubled = event.detail > 1), true);
  }

  // The system counts a mouse's clicks. Taps have to be timed.
  press(event) {
    const { timeStamp = -Infinity, x, y } = this.last ?? {};
    const near = Math.hypot(event.x - x, event.y - y) < DOUBLE_CLICK_PIXELS;
    this.doubled = near && event.timeStamp - timeStamp < DOUBLE_CLICK_MS;
    [this.last, this.mouse, this.tabbed] = [event, event.pointerType === "mouse", false];
  }

  // Whether a press only closes a menu, leaves a field or brings the window to the front.
  dismisses(event) {
    const busy = document.querySelector(".q-menu") || document.activeElement?.closest(".q-field");
    return Boolean(busy) || event.timeStamp - this.focusedAt < SETTLING_MS;
  }

  // Whether a button's click repeats the one before. A key that presses a button has no count.
  repeats({ detail }) {
    return detail.clicks > 0 && this.doubled;
  }

  // A key's name, or null if it belongs to a control. A button gets Enter and Space only when Tab has led to it.
  key(event) {
    if (event.key === "Tab") this.tabbed = true;
    if (event.target.closest?.(".q-field, .q-menu") || event.altKey) return null;
    if (["Enter", " "].includes(event.key) && this.tabbed && event.target !== document.body) return null;
    if (!this.tabbed && event.target.closest?.("button, .q-checkbox")) {
      event.target.blur();
      event.stopPropagation();
    }
    const shifted = event.shiftKey && /^(\p{L}|Arrow.*)$/u.test(event.key);
    return (event.ctrlKey || event.metaKey ? "ctrl+" : "") + (shifted ? "shift+" : "") + event.key.toLowerCase();
  }
}
