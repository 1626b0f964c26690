"""Grades one answer to one exercise."""

from typing import Any

from autograder.diagnosis import diagnose
from autograder.exercise import Exercise, Mistake
from autograder.feedback.failures import failure_from
from autograder.isolation import isolated
from autograder.judging import Judgement
from autograder.report import Report
from autograder.rules.base import ALWAYS_ESSENTIAL, NO_SHORTCUT, NOT_STARTED, RESULT_RULES, Finding
from autograder.rules.outcome import signature_finding, unwritten_function
from autograder.runs import attempt
from autograder.trials import plan_trials, size_of

READABLE_SIZE = 60


def _reading_order(rule: str) -> int:
    return RESULT_RULES.index(rule) if rule in RESULT_RULES else len(RESULT_RULES)


def _lead_first(findings: list[Finding], essential: set[str], diagnoses: dict[str, Mistake]) -> list[Finding]:
    """The first failure is shown in full: a ruled-out call, or one that costs the most, has a name and is small."""

    def rank(finding: Finding) -> tuple[int, ...]:
        rule = finding.rule
        large = finding.trial is not None and size_of(finding.trial.case) > READABLE_SIZE
        cheap = rule not in essential, rule not in ALWAYS_ESSENTIAL
        return rule != NO_SHORTCUT, *cheap, rule not in diagnoses, large, _reading_order(rule)

    return sorted(findings, key=rank)


def grade_answer(exercise: Exercise, answer: Any, seed: int) -> Report:
    essential = {*ALWAYS_ESSENTIAL, *exercise.teaches}
    with isolated(seed) as chatter:
        if unusable := signature_finding(answer, exercise):
            return Report(exercise.name, (failure_from(unusable, essential=True),))
        stubs = ("", "forward" if exercise.applied else getattr(answer, "__name__", ""))
        answer = exercise.entry_point(answer)
        plan = plan_trials(exercise, seed)
        if plan:
            unwritten = unwritten_function(attempt(answer, plan[0][0].inputs().arguments)[1])
            if unwritten in stubs:
                return Report(exercise.name, started=False)
        # What the first call printed is enough: the rest would repeat it.
        first_print = chatter.printed
        judgement = Judgement(exercise, answer, seed)
        judgement.run_all(plan)
        outcome = judgement.outcome
        if outcome.get(NOT_STARTED):
            return Report(exercise.name, started=False)
        findings = [finding for finding in outcome.values() if finding]
        with chatter.muted():
            diagnoses = diagnose(judgement) if findings else {}
            failures = tuple(
                failure_from(finding, finding.rule in essential, diagnoses.get(finding.rule))
                for finding in _lead_first(findings, essential, diagnoses)
            )
    return Report(
        exercise.name,
        failures,
        kept=tuple(sorted((rule for rule, finding in outcome.items() if finding is None), key=_reading_order)),
        printed=first_print or chatter.printed,
        warnings=tuple(chatter.warnings),
    )
