import { fill } from "../../lib/dom.js";
import { pageHead } from "../../ui/page.js";
import { tabs } from "../../ui/tabs.js";
import { drawAudit } from "./audit.js";
import { drawTokens } from "./tokens.js";
import { drawUsers } from "./users.js";
import { versionsTab } from "./versions.js";

export default function ({ root, signal }) {
  const all = [
    { id: "users", label: "Users", draw: drawUsers },
    { id: "tokens", label: "Tokens", draw: (panel, signal) => drawTokens(panel, signal, { ofAll: true }) },
    { id: "audit", label: "Audit trail", draw: drawAudit },
    versionsTab,
  ];
  fill(root, pageHead("Admin"), tabs(all, signal).element);
}
