const [problem, outside, inside, who] = ["problem", "outside", "inside", "who"].map((id) => document.getElementById(id));

async function session(method, body) {
  let caller = null;
  try {
    const response = await fetch("api/session", {
      method,
      headers: { "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const answer = response.status === 204 ? null : await response.json();
    caller = response.ok ? answer : null;
    problem.textContent = response.ok || (response.status === 401 && !body) ? "" : answer.error;
  } catch {
    problem.textContent = "the server does not answer.";
  }
  who.textContent = caller ? `Signed in as ${caller.user} (${caller.role}).` : "";
  inside.hidden = !caller;
  outside.hidden = Boolean(caller);
}

function arrive() {
  const link = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  return link ? session("POST", { link }) : session("GET");
}

outside.addEventListener("submit", (event) => {
  event.preventDefault();
  session("POST", Object.fromEntries(new FormData(outside)));
  outside.password.value = "";
});
inside.addEventListener("submit", (event) => {
  event.preventDefault();
  session("DELETE");
});
addEventListener("hashchange", arrive);
arrive();
