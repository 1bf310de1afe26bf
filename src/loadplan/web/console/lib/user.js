// Who is signed in. It only decides what is offered: the server checks every call.

export const ROLES = ["viewer", "operator", "designer", "admin"];
export const me = { user: null, role: null };

/** Each role includes those before it. */
export const may = (role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);
