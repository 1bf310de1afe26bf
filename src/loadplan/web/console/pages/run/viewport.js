/** Calls `draw` when `scroller` is scrolled or resized, for views that draw only what is in sight. */
export function onViewport(scroller, signal, draw) {
  const observer = new ResizeObserver(() => requestAnimationFrame(draw));
  observer.observe(scroller);
  scroller.addEventListener("scroll", draw, { passive: true });
  signal.addEventListener("abort", () => observer.disconnect());
}
