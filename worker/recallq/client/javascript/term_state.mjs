const named = (names, value) => Object.fromEntries(names.map((name) => [name, value(name)]));
const rounded = (value, unit) => Math.floor(value * unit + 0.500001) / unit;
const octaves = (gap) => Math.min(Math.log2(Math.max(gap / SHORTEST_GAP, 1)), MAX_OCTAVES);
const weighted = (features) =>
  Object.entries(features).reduce((sum, [name, value]) => sum + WEIGHTS[name] * value, 0);

function unseen() {
  return { seenAt: NEVER, tallies: named(TALLIES, () => 0), traits: named(TRAITS, () => 0), sides: [0, 0] };
}

/** A term's state after one answer or view. */
function update(state, answer) {
  if (answer.kind === VIEW) {
    const traits = { ...state.traits, only_viewed: 1 - state.traits.answered };
    return { ...state, seenAt: answer.at, traits };
  }
  const gap = Math.max(answer.at - state.seenAt, 0);
  const trials = Math.min(answer.trials, MAX_TRIALS);
  const tallies = nextTallies(state.tallies, answer, gap, trials);
  const traits = nextTraits(state.traits, answer, gap, trials, tallies);
  const outcome = answer.score >= PASS_MARK ? SIDE_UNIT : -SIDE_UNIT;
  return {
    seenAt: answer.at,
    tallies: named(TALLIES, (name) => rounded(tallies[name], TALLY_UNIT)),
    traits: named(TRAITS, (name) => rounded(traits[name], TRAIT_UNIT)),
    sides: state.sides.map((side, i) => (i === answer.direction ? Math.trunc(side / 2) + outcome / 2 : side)),
  };
}

function nextTallies(old, { score, question }, gap, trials) {
  const hit = score * trials;
  const miss = trials - hit;
  const guessable = question === MULTIPLE_CHOICE || question === TRUE_FALSE;
  const kept = 1 / Math.sqrt(1 + gap / DAY);
  const sameSitting = gap < SITTING_BREAK && old.sittings > 0;
  return {
    hits: Math.min(old.hits + hit, MAX_OUTCOMES),
    misses: Math.min(old.misses + miss, MAX_OUTCOMES),
    unaided_hits: Math.min(old.unaided_hits + hit * !guessable, MAX_OUTCOMES),
    recent_hits: Math.min(old.recent_hits * kept + hit, MAX_OUTCOMES),
    recent_misses: Math.min(old.recent_misses * kept + miss, MAX_OUTCOMES),
    sittings: Math.min(old.sittings + !sameSitting, MAX_SITTINGS),
    answers_this_sitting: Math.min(old.answers_this_sitting * sameSitting + 1, MAX_IN_SITTING),
  };
}

function nextTraits(old, { score, grade }, gap, trials, tallies) {
  const outcome = 2 * score - 1;
  const ease = score * (1 + (grade === EASY) - (grade === HARD)) - 1;
  const rate = 1 - TREND_KEPT ** trials;
  const spacing = (old.answered * octaves(gap)) / OCTAVES_PER_UNIT;
  return {
    answered: 1,
    last_answer: outcome,
    second_last_answer: old.last_answer,
    third_last_answer: old.second_last_answer,
    first_answer: old.answered ? old.first_answer : outcome,
    answer_trend: old.answer_trend + rate * (outcome - old.answer_trend),
    ease_trend: old.ease_trend + rate * (ease - old.ease_trend),
    never_missed: Math.max(1 - tallies.misses, 0),
    previous_gap: spacing,
    proven_gap: Math.max(old.proven_gap, spacing * score),
    ...named(TALLIES, (name) => Math.log1p(tallies[name])),
    only_viewed: 0,
  };
}

function directionFeatures({ sides, traits }, direction) {
  return {
    trend_this_direction: sides[direction] / SIDE_UNIT,
    only_asked_other_direction: !sides[direction] && traits.answered,
    reverse: direction,
  };
}
