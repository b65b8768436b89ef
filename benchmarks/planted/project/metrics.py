import math


def accuracy(guesses: list[int], labels: list[int]) -> float:
    return sum(guess == label for guess, label in zip(guesses, labels, strict=True)) / len(labels)


def softmax(scores: list[float]) -> list[float]:
    powers = [math.exp(score - max(scores)) for score in scores]
    return [power / sum(powers) for power in powers]


def warmup(step: int, steps: int = 10) -> float:
    return min(1.0, step / steps)


def describe(name: str, value: float) -> dict[str, str]:
    return {"name": name, "value": f"{value:.2f}"}
