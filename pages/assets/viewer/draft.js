// The outline that is being corrected: its mask, its undo history, and its way to the server.
//
// A state is { runs, edited, id }. `edited` lists the [axis, position] of each slice that was drawn on.
// `id` is null while nothing is changed, and else becomes the ID of the version that is saved from it.

const MOST_UNDOS = 200;

const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
const areEqual = (a, b) => a.length === b.length && a.every((value, i) => value === b[i]);

class Draft {
  constructor(series, settings, send) {
    Object.assign(this, { series, settings, send, mask: null, fetched: new Map(), sent: new Map(), onChange: () => {} });
    this.length = series.shape.reduce((a, b) => a * b);
    const kept = JSON.parse(sessionStorage.getItem(settings.storageKey));
    this.kept = settings.versions.some(({ id }) => id === kept?.state.id) ? null : kept;
    if (this.kept || this.latest) this.load();
  }

  get latest() {
    return this.settings.versions.at(-1)?.number ?? 0;
  }

  get isChanged() {
    return Boolean(this.state?.id);
  }

  version(number) {
    return this.settings.versions.find((each) => each.number === number);
  }

  // Version 0 is the model's outline.
  runsOf(number) {
    const id = this.version(number)?.id;
    if (!this.fetched.has(id)) {
      const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
      this.fetched.set(id, fetchBytes(`${this.series.url}/outlines/${number}/runs`).then(parsed));
    }
    return this.fetched.get(id);
  }

  // Starts from the latest version, or from what this tab had not yet saved.
  async load() {
    const { kept } = this;
    const number = kept ? this.version(kept.basedOn)?.number ?? 0 : this.latest;
    const ticket = (this.loading = {});
    const runs = await this.runsOf(number).catch(() => null);
    if (ticket !== this.loading || this.isChanged) return;
    this.failed = !runs;
    if (!runs) return this.onChange();
    Object.assign(this, { kept: null, past: [], future: [] });
    this.#rebase(number, runs);
    this.#become({ runs, edited: [], id: null });
    if (kept) this.#push(kept.state);
    this.share();
  }

  // The page has run again, and there may be new versions.
  update(settings) {
    this.settings = settings;
    const saved = settings.versions.findLast(({ id }) => this.sent.has(id));
    if (saved) {
      this.#rebase(saved.number, this.sent.get(saved.id));
      this.sent.clear();
      this.#become({ ...this.state, edited: this.state.id === saved.id ? [] : this.state.edited });
      this.share();
      this.onSaved(saved.number);
    }
    const isStale = this.mask ? this.baseId !== settings.versions.at(-1)?.id : this.latest && !this.loading;
    if (isStale && !this.isChanged) this.load();
  }

  // Takes the mask as it now stands into the history. Returns whether it had changed.
  commit(edited = this.state.edited) {
    const runs = runsOf(this.mask);
    if (areEqual(runs, this.state.runs)) return false;
    this.#push({ runs, edited, id: newId() });
    return true;
  }

  replaceWith(runs) {
    if (!areEqual(runs, this.state.runs)) this.#push({ runs, edited: [], id: newId() });
  }

  dropUncommitted() {
    this.#become(this.state);
  }

  undo() {
    this.#step(this.past, this.future);
  }

  redo() {
    this.#step(this.future, this.past);
  }

  // Each message reruns the page, so it is told only when the reader turns to something else there.
  share() {
    if (!this.mask || this.state.id === (this.sharedId ?? null)) return;
    this.sharedId = this.state.id;
    this.send.draft(this.#message());
  }

  save() {
    if (this.isChanged) this.send.save(this.#message());
  }

  #message() {
    const { id, runs } = this.state;
    if (id) this.sent.set(id, runs);
    return id && { id, runs, based_on: this.basedOn };
  }

  #rebase(number, runs) {
    Object.assign(this, { basedOn: number, baseId: this.version(number)?.id, baseRuns: runs });
  }

  #push(state) {
    Object.assign(this, { past: [...this.past.slice(-MOST_UNDOS), this.state], future: [] });
    this.#become(state);
  }

  // An earlier state may have been saved already, so it gets a new ID.
  #step(from, to) {
    if (!from?.length) return;
    to.push(this.state);
    this.#become({ ...from.pop(), id: newId() });
  }

  #become(state) {
    this.state = { ...state, id: areEqual(state.runs, this.baseRuns) ? null : state.id };
    this.mask = maskOf(state.runs, this.length);
    this.count = state.runs.reduce((sum, at, i) => sum + (i % 2 ? at : -at), 0);
    this.onChange();
    sessionStorage.removeItem(this.settings.storageKey);
    try {
      if (this.isChanged) sessionStorage.setItem(this.settings.storageKey, JSON.stringify({ state: this.state, basedOn: this.basedOn }));
    } catch {} // too large to keep, but the browser still asks before the page is left
  }
}
