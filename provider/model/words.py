"""Lists, times and amounts in a sentence."""

from collections.abc import Sequence
from datetime import datetime

from provider.model.quantity import GIB, MIB, format_amount, is_bytes


def listed(names: Sequence[str], last: str = "and", most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """Whole seconds below two minutes, and whole minutes above, such as `1h30m`."""
    if seconds < 120:
        return f"{max(0, round(seconds))}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m")) if count)


def seconds_since(timestamp: str, now: float) -> float:
    """An object with no valid timestamp counts as new."""
    try:
        return now - datetime.fromisoformat(timestamp).timestamp()
    except ValueError:
        return 0


def rounded(resource: str, amount: int, *, up: bool = False) -> str:
    """What is needed is rounded up and what is left down, so that a miss never reads as a tie."""
    if not is_bytes(resource) or amount < MIB:
        return format_amount(resource, amount)
    unit, suffix, steps = (GIB, "Gi", 10) if amount >= GIB else (MIB, "Mi", 1)
    whole_steps, remainder = divmod(amount * steps, unit)
    if up and remainder:
        whole_steps += 1
    return f"{whole_steps / steps:.10g}{suffix}"
