import { dialog } from "../../../ui/dialog.js";
import { field, input } from "../../../ui/field.js";

/** Asks for a name that is not among `taken`. Resolves to it, or to undefined. */
export function askName(title, submit, { value = "", taken, hint }) {
  const oninput = () => control.setCustomValidity("");
  const control = input({ value, required: true, autocapitalize: "none", oninput });

  function onSubmit() {
    const name = control.value.trim();
    if (name && !taken.includes(name)) return name;
    control.setCustomValidity("That name is in use. Choose another.");
    return control.reportValidity();
  }

  const { closed } = dialog({ title, body: field("Name", control, hint), submit, onSubmit });
  control.select();
  return closed;
}
