// The dialog that renames or removes a user style.

import { getElement } from "./dom.js";

export class StyleDialog {
  #dialog = getElement("style-dialog");
  #name;

  constructor(sendCommand) {
    const runCommand = async (command, parameters) => {
      const { error } = await sendCommand(command, { name: this.#name, ...parameters }, { showsError: false });
      if (error) getElement("style-error").textContent = error;
      else this.close();
    };
    this.#dialog.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      runCommand("rename-style", { newName: getElement("style-name").value });
    };
    getElement("remove-style").onclick = () =>
      confirm(`Remove the style ${this.#name}? Its file in brushcam's library is deleted.`) && runCommand("remove-style");
    getElement("close-dialog").onclick = () => this.close();
  }

  open(name) {
    this.#name = getElement("style-name").value = name;
    getElement("style-error").textContent = "";
    this.#dialog.showModal();
    getElement("style-name").select();
  }

  close() {
    this.#dialog.close();
  }
}
