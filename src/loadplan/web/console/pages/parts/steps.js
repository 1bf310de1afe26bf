import { icon } from "../../ui/icon.js";

const LEAVES = { run: "file", sql: "file", shell: "file", python: "file", wait: "clock" };
const ICONS = { ...LEAVES, when: "branch", else: "branch", exception: "bolt" };

export const isLeaf = ({ kind }) => kind in LEAVES;
export const kindIcon = ({ kind }) => icon(ICONS[kind] ?? kind);
