// The grid of styles, each rendered on the current frame.

import { cloneTemplate, getElement, keepFocus, skipRepeats } from "./dom.js";

const REFRESH_INTERVAL_MS = 8000;
const THUMBNAIL_DELAY_MS = 60;

export class StyleGrid {
  #scroller = getElement("style-grid");
  #list = getElement("styles");
  #onEdit;
  #isRefreshing = false;
  #frameKey = null;
  #editedCard;

  // onEdit receives the name of the user style whose button was pressed.
  constructor(onEdit) {
    this.#onEdit = onEdit;
    setInterval(() => document.hidden || this.refreshThumbnails(), REFRESH_INTERVAL_MS);
  }

  // It keeps the cards that remain, so that their thumbnails are not rendered again.
  showStyles = skipRepeats((styles) => {
    const cards = new Map([...this.#list.children].map((card) => [card.dataset.name, card]));
    const newCards = styles.map((style) => cards.get(style.name) ?? this.#createCard(style));
    if (!newCards.includes(this.#editedCard)) this.#editedCard = newCards.find((card) => !card.isConnected);
    keepFocus(this.#list, () => this.#list.replaceChildren(...newCards), () => getElement("add"));
  });

  // A rename replaces the card, so the dialog cannot return the focus by itself.
  focusEditedCard() {
    (this.#editedCard?.querySelector("button") ?? this.#list.querySelector(":checked"))?.focus();
  }

  // Not scrollIntoView, which would also scroll the page on a narrow screen.
  revealSelection = skipRepeats(() => {
    const card = this.#list.querySelector(".card:has(:checked)");
    if (card) this.#scroller.scrollTop += this.#getOverflow(card);
  });

  // `key` identifies a still frame, whose thumbnails are rendered only once. It is null for a moving source.
  setFrameKey(key) {
    this.#frameKey = key;
  }

  // Only the visible ones, and one at a time, so that the live stream does not stutter.
  async refreshThumbnails() {
    if (this.#isRefreshing || getElement("controls").disabled) return;
    this.#isRefreshing = true;
    for (const card of [...this.#list.children]) {
      const key = this.#frameKey;
      const isCurrent = key !== null && card.dataset.frameKey === key;
      if (isCurrent || Math.abs(this.#getOverflow(card)) >= card.offsetHeight) continue;
      card.dataset.frameKey = key;
      const image = Object.assign(new Image(), { alt: "", draggable: false, src: getThumbnailUrl(card.dataset.name) });
      await image.decode().then(() => card.querySelector("img").replaceWith(image), () => {});
      await new Promise((resolve) => setTimeout(resolve, THUMBNAIL_DELAY_MS));
    }
    this.#isRefreshing = false;
  }

  #createCard({ name, label, credit, isUserStyle }) {
    const card = cloneTemplate("style-card");
    card.title = credit;
    card.dataset.name = card.querySelector("input").value = name;
    card.querySelector("span").textContent = label;
    card.querySelector("img").src = getThumbnailUrl(name);
    const button = card.querySelector("button");
    button.ariaLabel = button.title = `Rename or remove ${label}`;
    button.onclick = () => {
      this.#editedCard = card;
      this.#onEdit(name);
    };
    if (!isUserStyle) button.remove();
    return card;
  }

  // Returns the pixels by which a card extends below the visible area, or above it if negative.
  #getOverflow(card) {
    const bounds = card.getBoundingClientRect();
    const viewport = this.#scroller.getBoundingClientRect();
    if (bounds.top < viewport.top) return Math.floor(bounds.top - viewport.top);
    return Math.max(0, Math.ceil(bounds.bottom - viewport.bottom));
  }
}

function getThumbnailUrl(style) {
  return `thumbnail?${new URLSearchParams({ style, timestamp: Date.now() })}`;
}
