// Stands in for ruflo's services/flywheel-receipt.js, as its evaluator imports it. ruflo still signs.
import * as original from 'ruflo:services/flywheel-receipt.js';
import * as evaluator from 'ruflo:services/harness-flywheel.js';
import { evaluation } from './evaluation.mjs';
import { call } from './python.cjs';

export * from 'ruflo:services/flywheel-receipt.js';

export function createFlywheelReceipt(input) {
  if (!evaluation.project) return original.createFlywheelReceipt(input);
  const prepared = call('prepare', evaluation.project, {
    baseline_ref: input.baselineRef,
    evidence: input.evidence ?? null,
    defaults: evaluator.DEFAULT_CONFIG,
  });
  return original.createFlywheelReceipt({ ...input, ...prepared });
}
