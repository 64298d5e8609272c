"""A rule that held, in words and with its figures on the held-out rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import with_concept
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.findings.codec import Label
from conceptleak.findings.examples import examples_at
from conceptleak.findings.refinement import Proposal
from conceptleak.findings.tree import inequality_text, rule_text
from conceptleak.leakage.assessment import estimate_only
from conceptleak.leakage.readable_split import describe_sides
from conceptleak.leakage.sample import Sample
from conceptleak.remedies.search import Rule
from conceptleak.sources.ranking import Search

_N_EXAMPLES = 8


def proposal_of(
    rule: Rule, kind: Literal["feature", "examples"], search: Search, rows: Ints
) -> Proposal:
    """`rows` are the held-out ones that meet the rule's conditions."""
    target, candidate, cut = search.design.target, rule.candidate, rule.cut
    data, values = target.data, candidate.at(rows)
    passes, known = cut.passes(values), np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(-values[known], kind="stable")]
    is_probability = kind == "examples" and data.scale != "raw" and not data.cutoff_rule

    subject, levels = candidate.name, tuple(map(candidate.spell, cut.levels))
    if kind == "examples":
        subject = data.schema.score_name(data.names.index(subject), probability=is_probability)
    test = inequality_text(subject, True, repr(cut.threshold).removesuffix(".0"))
    above = below = histogram = None
    if levels:
        test = f"{subject} in {{{', '.join(levels)}}}" if levels[1:] else f"{subject} = {levels[0]}"
    elif candidate.is_date:
        test = inequality_text(subject, True, candidate.spell(cut.threshold))
    else:
        above, below, histogram = describe_sides(
            values[known],
            cut.threshold,
            data,
            rows[known],
            target.codes,
            len(target.classes),
            is_probability=is_probability,
        )
    if_blank = cut.if_blank if np.isnan(candidate.values).any() else None

    def references(chosen: Ints) -> tuple[Label, ...]:
        examples = examples_at(data, rows[chosen[:_N_EXAMPLES]], target.codes)
        return tuple(example.reference for example in examples)

    bits = _bits(data.take(rows), target.codes[rows], passes, search.design.seed)
    label_bits, before, after = (amount * len(rows) / len(search.testing.rows) for amount in bits)
    return Proposal(
        name=rule_text([*rule.conditions, f"({test} or blank)" if if_blank else test]),
        kind=kind,
        conditions=rule.conditions,
        column=candidate.name,
        operator=">",
        threshold=cut.threshold,
        levels=levels,
        n_rows=len(rows),
        q_value=rule.q_value,
        label_bits=label_bits,
        leakage_bits=before,
        explained_bits=before - after,
        examples_with=references(order[passes[order]]),
        examples_without=references(order[~passes[order]][::-1]),
        features=(),
        if_blank=if_blank,
        above=above,
        below=below,
        histogram=histogram,
    )


def _bits(data: ConceptData, codes: Ints, passes: Bools, seed: int) -> list[float]:
    """What the new concept tells of the label, and the leakage before and after it is known."""
    assert data.concepts is not None
    truth, blank = data.concepts, np.zeros((len(data), 1), dtype=np.uint8)

    def widened(scores: Array, new_score: Array, new_truth: Array) -> ConceptData:
        return replace(
            data,
            scores=np.column_stack([scores, new_score]).astype(scores.dtype),
            concepts=np.column_stack([truth, new_truth]).astype(np.uint8),
            schema=with_concept(data.schema, max(data.names, key=len) + "+", data.scale),
        )

    alone = replace(widened(np.ones_like(data.scores), passes, blank), extra={}, scale="raw")
    bits = []
    for variant in (alone, data, widened(data.scores, blank, passes)):
        assert variant.concepts is not None
        rng = np.random.default_rng(seed)
        bits.append(float(estimate_only(Sample.of(variant, variant.concepts, codes, rng), rng, 1)))
    return bits
