import list from "../lists/sessions.js";
import session from "./session.js";

export default (view) => (view.parts.length ? session(view) : list(view));
