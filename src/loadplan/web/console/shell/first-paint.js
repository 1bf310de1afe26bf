// Not a module, since those run too late to keep the other theme from flashing.
document.documentElement.dataset.theme = localStorage.getItem("loadplan.theme") ?? "system";
