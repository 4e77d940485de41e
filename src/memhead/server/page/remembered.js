// Small values that the browser keeps. Where it forbids that, they last until the page closes.

const fallback = new Map();

/** `area` is "localStorage" or "sessionStorage". Returns a value with `get` and `set`. */
export function remembered(area, name) {
  const key = `memhead ${location.pathname} ${name}`;
  return {
    get() {
      try {
        return JSON.parse(window[area].getItem(key)) ?? fallback.get(key);
      } catch {
        return fallback.get(key);
      }
    },
    set(value) {
      try {
        window[area].setItem(key, JSON.stringify(value));
      } catch {
        fallback.set(key, value);
      }
    },
  };
}
