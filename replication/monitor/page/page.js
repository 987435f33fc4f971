"use strict";
const byId = (id) => document.getElementById(id);
const patience = 10000;

// The token comes in the address's fragment, which no server sees, or is typed. It lasts as long as the tab.
const token = byId("token");
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("tablerelay-token", given);
    history.replaceState(null, "", location.pathname + location.search);
  }
  token.value = sessionStorage.getItem("tablerelay-token") ?? "";
}
if (token) {
  takeToken();
  addEventListener("hashchange", takeToken);
  token.addEventListener("input", () => sessionStorage.setItem("tablerelay-token", token.value));
}

// patch changes only what differs, so typed text, focus, selections and open notes all stay.
function patch(old, next) {
  if (old.nodeName !== next.nodeName || old.id !== next.id || old.dataset?.key !== next.dataset?.key) {
    old.replaceWith(next);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const olds = [...old.childNodes], nexts = [...next.childNodes];
    nexts.forEach((child, i) => (olds[i] ? patch(olds[i], child) : old.append(child)));
    olds.slice(nexts.length).forEach((child) => child.remove());
  }
}

let latest = 0;
async function refresh() {
  const mine = ++latest;
  let page;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // Shown below, like an answer that is not our page.
  }
  if (mine !== latest) return;
  const next = page?.querySelector("body[data-refresh] > main");
  byId("offline").hidden = Boolean(next);
  document.body.classList.toggle("offline", !next);
  document.title = next ? page.title : "No answer · tablerelay";
  if (next) patch(document.querySelector("main"), next);
}

async function keepRefreshing() {
  // Rows must not move under a button that is being pressed.
  if (!document.hidden && !document.querySelector("main :is(button, a):active")) await refresh();
  setTimeout(keepRefreshing, document.body.dataset.refresh);
}
setTimeout(keepRefreshing, document.body.dataset.refresh);

let fading;
function tell(text, light) {
  const notice = Object.assign(byId("notice"), { textContent: text, className: light, hidden: false });
  clearTimeout(fading);
  if (light !== "yellow") fading = setTimeout(() => (notice.hidden = true), light === "red" ? 15000 : 4000);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (!token.value) {
    token.focus();
    return tell("The controls need the token.", "red");
  }
  const { ask, done } = form.dataset;
  if (ask && !confirm(ask)) return;
  tell("Working…", "yellow");
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { Authorization: "Bearer " + token.value },
      body: new URLSearchParams(new FormData(form)),
    });
    if (!response.ok) throw new Error(await response.text());
    await refresh();
    form.reset();
    tell(done, "green");
  } catch (error) {
    tell("That did not work: " + error.message, "red");
  }
});
