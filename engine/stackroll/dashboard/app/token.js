// Keeps the token: for this tab, or for this browser if the user asks.

const KEY = "stackroll.token";

export function token() {
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
}

export function keepToken(value, { forGood }) {
  forgetToken();
  (forGood ? localStorage : sessionStorage).setItem(KEY, value);
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
