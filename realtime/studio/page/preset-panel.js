// The list of presets, and the field that saves one.

import { cloneTemplate, getElement, keepFocus, skipRepeats } from "./dom.js";

export class PresetPanel {
  #names = [];
  #sendCommand;

  constructor(sendCommand) {
    this.#sendCommand = sendCommand;
    getElement("save-preset").onclick = () => this.#savePreset();
    getElement("preset-name").onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) this.#savePreset();
    };
  }

  showState({ presets }) {
    this.#showNames(presets.map(({ name }) => name));
    presets.forEach(({ isActive }, index) => {
      getElement("presets").children[index].firstElementChild.ariaPressed = isActive;
    });
  }

  #showNames = skipRepeats((names) => {
    this.#names = names;
    const list = getElement("presets");
    const items = names.map((name) => this.#createItem(name));
    keepFocus(list, () => list.replaceChildren(...items), () => getElement("preset-name"));
  });

  #createItem(name) {
    const item = cloneTemplate("preset-item");
    const [loadButton, deleteButton] = item.children;
    loadButton.textContent = name;
    loadButton.onclick = () => this.#sendCommand("load-preset", { name });
    deleteButton.ariaLabel = deleteButton.title = `Delete the preset ${name}`;
    deleteButton.onclick = () => confirm(`Delete the preset ${name}?`) && this.#sendCommand("delete-preset", { name });
    return item;
  }

  async #savePreset() {
    const field = getElement("preset-name");
    const name = field.value.trim().normalize().toLowerCase();
    if (!name) return field.focus();
    const overwrite = this.#names.includes(name);
    if (overwrite && !confirm(`Replace the preset ${name}?`)) return;
    const { error } = await this.#sendCommand("save-preset", { name, overwrite });
    if (!error) field.value = "";
  }
}
