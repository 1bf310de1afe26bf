// The addresses of runs and sessions.

import { h } from "../../lib/dom.js";
import { href } from "../../lib/router.js";

export const instanceHref = (instance) => href(`/instances/${instance}`);
export const runHref = ({ instance, run }, query) => href(`/instances/${instance}/runs/${run}`, query);
export const sessionHref = (id, query) => href(`/sessions/${id}`, query);
export const planHref = (plan) => href("/executions", { plan });
export const runName = ({ instance, run }) => `#${instance}${run > 1 ? `, run ${run}` : ""}`;
export const instanceName = ({ plan, instance, context }) => `${plan} #${instance}${context ? ` in ${context}` : ""}`;

export const link = (address, ...content) => h("a", { href: address }, content);
export const instanceLink = (instance) => instance && link(instanceHref(instance), `#${instance}`);
export const contextTag = (context) => context && h("span.tag", { title: "Context" }, context);
