// Turns the mouse, touch and the wheel into four actions. Positions are shares of the width.

const STILL = 4; // pixels that a click or a tap may move

/** `actions` has pan(by), zoom(factor, at), point(event or null) and pick(event). */
export function listenForGestures(surface, actions) {
  const pointers = new Map(); // the x of each one that is down
  let travelled = 0;
  const shareAt = (x) => (x - surface.getBoundingClientRect().left) / surface.clientWidth;

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, event.clientX);
  });
  addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = pointers.get(event.pointerId);
    pointers.set(event.pointerId, event.clientX);
    travelled += Math.abs(event.clientX - before);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other === undefined) {
      if (travelled > STILL) actions.pan((before - event.clientX) / surface.clientWidth);
    } else {
      const apart = (x) => Math.max(Math.abs(x - other), 10);
      actions.zoom(apart(event.clientX) / apart(before), shareAt(other));
    }
  });
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  surface.addEventListener("pointermove", (event) => actions.point(event));
  surface.addEventListener("pointerleave", () => actions.point(null));
  surface.addEventListener("click", (event) => travelled <= STILL && actions.pick(event));
  surface.addEventListener("dblclick", (event) => actions.zoom(4, shareAt(event.clientX)));

  // The wheel alone goes on scrolling the page. A touchpad's pinch arrives with ctrlKey set.
  surface.addEventListener("wheel", (event) => {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.ctrlKey || event.metaKey) {
      actions.zoom(Math.exp((-event.deltaY * pixels) / 150), shareAt(event.clientX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      actions.pan((event.deltaX * pixels) / surface.clientWidth);
    } else {
      return;
    }
    event.preventDefault();
  }, { passive: false });
}
