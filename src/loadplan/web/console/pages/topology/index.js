import { fill } from "../../lib/dom.js";
import { pageHead } from "../../ui/page.js";

export default function ({ root }) {
  fill(root, pageHead("Topology"));
}
