// Written by `recallq export-model`.

export type Direction = "forward" | "reverse";

/** A Date, ISO 8601 with a zone, or epoch seconds or milliseconds. */
export type Time = Date | string | number;

interface TermEvent {
  term_id: string | number;
  user_id?: string | number;
  /** An event that names another set than the deck's is left out. */
  set_id?: string | number;
  /** The producer within which `event_id` or `target` is unique. */
  event_source?: string;
}

/** An answer as you will send it. It needs one of `correct`, `grade` or `score`. */
export interface Answer extends TermEvent {
  type?: "answer";
  event_id: string | number;
  answered_at: Time;
  correct?: boolean;
  grade?: 1 | 2 | 3 | 4;
  score?: number;
  trials?: number;
  direction?: Direction;
  question_type?: "written" | "multiple_choice" | "true_false" | "flashcard";
  choices?: number;
}

export interface View extends TermEvent {
  type: "view";
  event_id: string | number;
  at: Time;
  direction?: Direction;
}

export interface Undo extends TermEvent {
  type: "undo";
  target: string | number;
  at?: Time;
}

/** One of the `decks` that `recallq export` prints. */
export interface Deck {
  set_id: string;
  set: { terms: string[]; directions: Direction[] } | null;
  exam_at: string | null;
  ability: number;
  answers: object[];
  other_events: object[];
  cards: { term_id: string; difficulty: number }[];
}

export interface Card {
  term_id: string;
  direction: Direction;
  /** The probability of a right written answer. */
  recall: number;
  /** False for a card that was answered, but that the set does not hold. */
  in_set: boolean;
}

export const model: "adaptive" | "quizlet";

/**
 * Every card's recall at `at` (by default now), weakest first.
 * `events` may come in any order, and may repeat those in the deck. Throws TypeError for an invalid one.
 */
export function predict(deck: Deck, events?: readonly (Answer | View | Undo)[], at?: Time): Card[];
