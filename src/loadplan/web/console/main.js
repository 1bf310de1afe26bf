import { startRouter } from "./lib/router.js";
import { showFrame } from "./shell/frame.js";
import { showPage } from "./shell/pages.js";
import { enter } from "./shell/sign-in.js";

await enter();
const main = showFrame();
startRouter(() => showPage(main));
