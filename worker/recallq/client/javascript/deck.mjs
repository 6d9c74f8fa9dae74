export const model = MODEL;

// An undo without a time will get one when it is sent, so it is no copy of another.
const whenSent = Infinity;

const difficulties = new Map(DIFFICULTIES.map(([setId, terms]) => [setId, new Map(terms)]));

/** Every card's recall at `at`, weakest first, from an exported deck and the events since. */
export function predict(deck, events = [], at = Date.now()) {
  const cards = new Map();
  const add = (term_id, direction, in_set) => {
    const member = `${direction}:${term_id}`;
    if (!cards.has(member)) cards.set(member, { term_id, direction, in_set });
  };
  for (const term of deck.set?.terms ?? []) for (const side of deck.set.directions) add(term, side, true);

  const states = new Map();
  const own = events.filter((event) => String(event.set_id ?? deck.set_id) === deck.set_id);
  for (const event of standing([...deck.answers, ...deck.other_events, ...own])) {
    states.set(event.term, update(states.get(event.term) ?? unseen(), event));
    add(event.term, DIRECTIONS[event.direction], !deck.set);
  }

  const now = seconds(at);
  const exported = new Map(deck.cards.map((card) => [card.term_id, card.difficulty]));
  return [...cards.values()].map((card) => {
    const state = states.get(card.term_id) ?? unseen();
    const total = logit(state, {
      direction: DIRECTIONS.indexOf(card.direction),
      elapsed: Math.max(now - state.seenAt, 0),
      ability: deck.ability,
      difficulty: exported.get(card.term_id) ?? difficulties.get(deck.set_id)?.get(card.term_id) ?? 0,
    });
    return { ...card, recall: 1 / (1 + Math.exp(-total)) };
  }).sort((a, b) => a.recall - b.recall);
}

const plainId = ({ term, id }) => JSON.stringify([term, id]);
const identity = ({ term, id, source }) => JSON.stringify([term, id, source]);

/**
 * The answers and views that count, oldest first.
 *
 * Of those that share an identity, the earliest stands, unless an undo names it. An undo names its
 * own source's event of its id if there is one, and otherwise every event of that id.
 */
function standing(events) {
  const ordered = events
    .filter((event) => [ANSWER, VIEW, UNDO].includes(kindOf(event)))
    .map(normalised)
    .sort(foldOrder);

  const earliest = new Map();
  const undos = [];
  for (const event of withoutCopies(ordered)) {
    if (event.kind === UNDO) undos.push(event);
    else if (!earliest.has(identity(event))) earliest.set(identity(event), event);
  }

  const undone = new Set(undos.map(identity));
  const undoneInAllSources = new Set(undos.filter((undo) => !earliest.has(identity(undo))).map(plainId));
  return [...earliest.values()].filter(
    (event) => !undone.has(identity(event)) && !undoneInAllSources.has(plainId(event)),
  );
}

/**
 * An event without a source that equals one with a source in all else is a copy, and is left out.
 * The other answers and views without a source that share a copy's id take that source.
 */
function withoutCopies(ordered) {
  const content = (event) => JSON.stringify({ ...event, source: "" });
  const withoutSource = new Set(ordered.filter((event) => !event.source).map(content));
  const originals = ordered.filter(
    (event) => event.source && event.at !== whenSent && withoutSource.has(content(event)),
  );
  const copies = new Set(originals.map(content));

  // If several sources could be meant, the worker prefers an answer's, and then the earliest.
  const sourceOfId = new Map();
  for (const event of originals.sort((a, b) => a.kind - b.kind)) {
    if (event.kind !== UNDO && !sourceOfId.has(plainId(event))) sourceOfId.set(plainId(event), event.source);
  }

  return ordered.flatMap((event) => {
    if (event.source) return [event];
    if (copies.has(content(event))) return [];
    if (event.kind === UNDO) return [event];
    return [{ ...event, source: sourceOfId.get(plainId(event)) ?? "" }];
  });
}

function foldOrder(a, b) {
  const field = Object.keys(a).find((name) => a[name] !== b[name]);
  if (!field) return 0;
  return a[field] < b[field] ? -1 : 1;
}

function kindOf(event) {
  return KINDS.indexOf(event.type ?? "answer");
}

/** As on the worker, a source is dropped where the id is unique without it. */
function sourceOf(event, id) {
  const isUuid = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(id);
  return id == null || isUuid ? "" : String(event.event_source ?? "");
}

/** With the defaults filled in. The order of the fields is the order in which events sort. */
function normalised(event) {
  const kind = kindOf(event);
  const term = String(event.term_id ?? "");
  if (kind === UNDO) {
    const at = event.at == null ? whenSent : seconds(event.at);
    return { at, id: String(event.target), term, kind, source: sourceOf(event, event.target) };
  }

  const score = kind === VIEW ? 0 : Number(event.score ?? event.correct ?? (event.grade && event.grade > 1));
  const fields = {
    at: seconds(kind === VIEW ? event.at : event.answered_at),
    id: String(event.event_id ?? JSON.stringify({ ...event, event_source: undefined })),
    term,
    kind,
    direction: DIRECTIONS.indexOf(event.direction ?? "forward"),
    question: QUESTION_TYPES.indexOf(event.question_type ?? "written"),
    choices: event.choices ?? 0,
    score,
    grade: event.grade > 1 === score >= PASS_MARK ? (event.grade ?? 0) : 0,
    trials: event.trials ?? 1,
    source: sourceOf(event, event.event_id),
  };
  if (!fields.term || fields.direction < 0 || fields.question < 0 || !(score >= 0 && score <= 1)) {
    throw new TypeError(`Invalid term_id, outcome, direction or question_type: ${JSON.stringify(event)}`);
  }
  return fields;
}

/** Epoch seconds. A Date would drop the microseconds, which can decide the order of answers. */
function seconds(time) {
  let microseconds = time * (time < LATEST / MICROSECONDS ? MICROSECONDS : 1000);
  if (typeof time === "string") {
    const [, whole, fraction = 0, zone] = /^(.+?)(\.\d+)?(Z|[+-]\d\d:\d\d)$/.exec(time) ?? [];
    microseconds = Date.parse(`${whole}${zone}`) * 1000 + fraction * MICROSECONDS;
  }
  if (!(microseconds >= EARLIEST && microseconds < LATEST)) {
    throw new TypeError(`Not ISO 8601 with a zone, or epoch seconds or milliseconds: ${time}`);
  }
  return Math.round(microseconds) / MICROSECONDS;
}
