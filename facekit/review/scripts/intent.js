// Tells input that is meant for the item from input that is meant for a menu, a field or the window.

const SETTLING_MS = 150;
const DOUBLE_CLICK_MS = 350;

export class Intent {
  tabbed = false;
  focusedAt = -Infinity;
  clickedAt = -Infinity;

  constructor() {
    addEventListener("focus", (event) => (this.focusedAt = event.timeStamp));
    addEventListener("pointerdown", () => (this.tabbed = false), true);
  }

  // Whether a press only closes a menu, leaves a field or brings the window to the front.
  dismisses(event) {
    const busy = document.querySelector(".q-menu") || document.activeElement?.closest(".q-field");
    return Boolean(busy) || event.timeStamp - this.focusedAt < SETTLING_MS;
  }

  // Whether a click on a button is the second half of a double click.
  repeats({ detail, timeStamp }) {
    const quick = timeStamp - this.clickedAt < DOUBLE_CLICK_MS && this.button === detail.key;
    [this.clickedAt, this.button] = [timeStamp, detail.key];
    return detail.clicks > 1 || quick;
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
