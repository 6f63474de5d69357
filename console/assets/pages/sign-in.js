import { api, keepToken } from "../api.js";
import { el, put } from "../dom.js";

export const brand = () => el("div.brand", el("img", { src: "logo.svg", alt: "", width: 26, height: 26 }), "weir");

/** A screen that stands in for the whole console. */
export const gate = (title, ...content) => el("div.gate", el("div.card", brand(), el("h1", title), content));

export function signIn(mechanisms, done) {
  document.title = "Sign in · weir";
  if (!isSecureContext) {
    put(document.body, gate("This connection is not private",
      el("p.muted", "Your password would cross the network unencrypted. Open the console as localhost, for example through an SSH tunnel, or put it behind an HTTPS proxy.")));
    return;
  }
  const user = el("input", { name: "user", autocomplete: "username", required: true, autocapitalize: "off", spellcheck: "false" });
  const password = el("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const mechanism = el("select", { name: "mechanism", onchange: fit }, mechanisms.map((name) => el("option", name)));
  const secretLabel = el("span"), failure = el("div.banner.bad", { role: "alert", hidden: true }), submit = el("button.primary", "Sign in");
  if (mechanisms.includes(localStorage.getItem("weir-mechanism"))) mechanism.value = localStorage.getItem("weir-mechanism");

  function fit() {
    user.parentNode.hidden = user.disabled = mechanism.value === "OAUTHBEARER";
    put(secretLabel, user.disabled ? "Token" : "Password");
  }

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      keepToken((await api("session", { body: { mechanism: mechanism.value, user: user.value, password: password.value } })).token);
      localStorage.setItem("weir-mechanism", mechanism.value);
      done();
    } catch (error) {
      put(failure, el("div", `${error.message}.`)).hidden = submit.disabled = false;
      password.select();
    }
  }

  put(document.body, el("div.gate", el("form.card", { onsubmit }, brand(), el("h1", "Sign in"),
    el("p.muted", "Use your Kafka credentials. You will see what your ACLs allow."), failure,
    el("label", "User", user), el("label", secretLabel, password), el("label", { hidden: mechanisms.length === 1 }, "Mechanism", mechanism), submit)));
  fit();
  (user.disabled ? password : user).focus();
}
