const saturating = (gap, scales) => named(Object.keys(scales), (name) => -Math.expm1(-gap / scales[name]));

/** The log odds of a right answer. */
function logit(state, { direction, elapsed }) {
  const { answered, last_answer, second_last_answer, third_last_answer, answer_trend } = state.traits;
  const previousGap = SHORTEST_GAP * (2 ** (state.traits.previous_gap * OCTAVES_PER_UNIT) - 1);
  return weighted({
    bias: 1,
    answered,
    last_answer,
    last_two_answers: last_answer + second_last_answer,
    last_three_answers: last_answer + second_last_answer + third_last_answer,
    answer_trend,
    ...saturating(elapsed, FORGETTING_SCALES),
    ...saturating(previousGap, SPACING_SCALES),
    ...directionFeatures(state, direction),
  });
}
