/** The forgetting curve is straight pieces in log time. Each has two features. */
function timeFeatures(traits, elapsed) {
  const features = {
    beyond_proven_gap: Math.max(octaves(elapsed) / OCTAVES_PER_UNIT - traits.proven_gap, 0),
  };
  let start = 0;
  for (const [name, end] of Object.entries(PIECES)) {
    const passed = Math.min(Math.max((octaves(elapsed) - start) / (end - start), 0), 1);
    features[`forgetting_by_${name}`] = passed;
    features[`last_hit_fading_by_${name}`] = traits.last_answer > 0 ? 1 - passed : 0;
    start = end;
  }
  return features;
}

/** The log odds of a right written answer. */
function logit(state, { direction, elapsed, ability, difficulty }) {
  const { traits } = state;
  return ability + weighted({
    bias: 1,
    ...traits,
    ...directionFeatures(state, direction),
    ...timeFeatures(traits, elapsed),
    difficulty,
    difficulty_if_unanswered: difficulty * (1 - traits.answered),
  });
}
