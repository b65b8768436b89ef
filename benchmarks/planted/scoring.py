"""Compares a diagnosis with the label. Only the first root cause counts."""

from typing import Any, NamedTuple

from benchmarks.planted.definitions import Plant


class Score(NamedTuple):
    line: bool
    category: bool
    answer: str


def score(plant: Plant, findings: list[dict[str, Any]]) -> Score:
    first = next((finding for finding in findings if finding["role"] == "root_cause"), None)
    if first is None:
        return Score(line=False, category=False, answer="no root cause")
    text, category = first["text"], first["category"]
    return Score(plant.cause in text, category == plant.category, f"{category}: {text}")
