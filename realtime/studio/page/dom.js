// Helpers that the panels of the control page share.

export const getElement = (id) => document.getElementById(id);

export const cloneTemplate = (id) => getElement(id).content.firstElementChild.cloneNode(true);

// Returns M:SS, or H:MM:SS from one hour.
export function formatTime(seconds) {
  const time = new Date(1000 * seconds).toISOString().slice(14, 19);
  return seconds < 3600 ? time.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${time}`;
}

// Replacing equal text would clear the user's selection, and make a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Returns a function that calls `callback` only with a JSON value that differs from the previous one.
export function skipRepeats(callback) {
  let previousJson;
  return (value) => {
    const json = JSON.stringify(value);
    if (json === previousJson) return;
    previousJson = json;
    callback(value);
  };
}

// Runs `update`. If that removes or hides the focused element of `container`, the focus goes to `getFallback()`.
export function keepFocus(container, update, getFallback = () => getElement("source")) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  update();
  if (focused) (focused.checkVisibility() ? focused : getFallback())?.focus({ preventScroll: true });
}
