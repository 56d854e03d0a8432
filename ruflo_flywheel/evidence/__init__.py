"""The kinds of evidence. Outside the rules in `core/`, only this package tells them apart.

    base.py       `Evidence`: all that the rest of the product may ask of a kind
    kinds.py      which kind a store makes, and which kind a receipt is
    criteria.py   goals and guardrails
    ruflo.py      ruflo's rule
    making.py     scores in, receipt out
    findings.py   the one form in which every kind reports, which verdicts.py writes as text
    looks.py      the one form in which every kind is compared with earlier ones, in memory/

`status` loads the kinds, so each imports what makes, verifies and judges only when it is asked to.
"""
