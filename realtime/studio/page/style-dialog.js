// The dialog that renames or removes a user style.

import { getElement } from "./dom.js";

export class StyleDialog {
  #dialog = getElement("style-dialog");
  #name;

  // onChange is called after the dialog has renamed or removed its style.
  constructor(sendCommand, onChange) {
    const runCommand = async (command, parameters) => {
      const { error } = await sendCommand(command, { name: this.#name, ...parameters }, { showsError: false });
      getElement("style-error").textContent = error;
      if (error) return;
      this.close();
      onChange();
    };
    this.#dialog.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      runCommand("rename-style", { newName: getElement("style-name").value });
    };
    getElement("remove-style").onclick = () => {
      const question = `Remove the style ${this.#name}? Its file in brushcam's library is deleted.`;
      if (confirm(`${question} ${getElement("style-presets").textContent}`.trim())) runCommand("remove-style");
    };
    getElement("close-dialog").onclick = () => this.close();
  }

  open({ name, presets }) {
    const warning = `These presets use it, and stop loading if it is removed: ${presets.join(", ")}.`;
    getElement("style-presets").textContent = presets.length ? warning : "";
    this.#name = getElement("style-name").value = name;
    getElement("style-error").textContent = "";
    this.#dialog.showModal();
    getElement("style-name").select();
  }

  close() {
    this.#dialog.close();
  }
}
