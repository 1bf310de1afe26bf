import { startRouter } from "./lib/router.js";
import { showFrame } from "./shell/frame.js";
import { preloadPage, showPage } from "./shell/pages.js";
import { enter } from "./shell/sign-in.js";

preloadPage();
await enter();
const main = showFrame();
startRouter(() => showPage(main));
