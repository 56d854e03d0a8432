"""The gate `ruflo-flywheel.criteria/v1`: is a goal shown better, with every guardrail held?

These are part of the rules. A change to what they compute needs a new schema, or new rules.

    model.py             the criteria, and their ID
    receipt.py           the receipt's fields, with waiver.py
    verify.py            whether a receipt is true
    distributions.py     Student's t and the binomial
    significance.py      the tests, on plain numbers
    comparison.py        which test judges one metric on one set of tasks
    verdict.py           from scores to p-values, and from p-values to a decision
    ranged.py            the stricter tests of a receipt of v2
    verdict_v2.py        its p-values and its decision
    directions.py        the metrics whose names suggest that lower is better
    envelope.py          the JSON Schema that a policy must satisfy
    bounded_envelope.py  its check under rules 3, with patterns.py

These only explain, and may change.

    report.py            the findings for a person, which findings.py works out
    intervals.py         how large a gain may be, and how many tasks would show it
    wording.py           a report as sentences
    strictness.py        whether new criteria are looser than the old
"""
