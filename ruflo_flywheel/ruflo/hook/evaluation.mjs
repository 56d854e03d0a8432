// The project that ruflo is evaluating, or null if it is not ours. The evaluator does not tell
// createFlywheelReceipt its project, but reads that project's state just before, with no await.
export const evaluation = { project: null };
