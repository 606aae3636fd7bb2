// The page's address is all of its state: #/VIEW/ID?QUERY. The server never sees it.

/** Leaves out what is empty. @param {Query} query */
export function queryText(query) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined && value !== "") params.set(name, String(value));
  }
  return params.size > 0 ? `?${params}` : "";
}

/** @param {string} view @param {string} [id] @param {Query} [query] */
export function address(view, id = "", query = {}) {
  return `#/${view}${id && `/${encodeURIComponent(id)}`}${queryText(query)}`;
}

/** The list of episodes, with a filter. @param {Query} filter */
export const episodesAddress = (filter) => address("episodes", "", filter);

/** As a filter, a task's name within quotes matches that task alone. @param {string} task */
export const exactly = (task) => `"${task}"`;

export function currentAddress() {
  const [, view = "", id = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view: view || "runs", id: decodeURIComponent(id), params: new URLSearchParams(query) };
}
