// A click must land on the button that it was aimed at. This guards those that act on jobs, marked `data-acts`.

const REACTION = 600; // ms

/** Let no click or tap reach these buttons for a moment. The keyboard needs no such guard. */
export function guard(buttons) {
  for (const button of buttons) button.animate({ pointerEvents: ["none", "none"] }, REACTION);
}

/** Draw, and guard each button that is new or has moved. */
export function steadily(draw) {
  const before = places();
  const result = draw();
  guard([...places()].filter(([button, place]) => before.get(button) !== place).map(([button]) => button));
  return result;
}

function places() {
  const place = ({ x, y }) => `${Math.round(x)},${Math.round(y)}`;
  return new Map([...document.querySelectorAll("[data-acts]")].map((each) => [each, place(each.getBoundingClientRect())]));
}

// The second half of a double click means nothing, however slow it is.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-acts]") && event.stopPropagation(), true);
