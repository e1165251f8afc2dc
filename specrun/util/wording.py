"""Phrases that messages share."""

import difflib
import re
import sys
from collections.abc import Iterable

GROUPED_NUMBER = re.compile(r"(?<![\w.])[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![\w.])")  # such as 1,024


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices) if choice != word}
    word = word[:100].lower()
    swapped = [choice for choice in by_lower_case if len(word) > 2 and sorted(choice) == sorted(word)]
    matches = difflib.get_close_matches(word, swapped, 1, 0.6) or difflib.get_close_matches(
        word, by_lower_case, 1, cutoff
    )
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str], *, or_list: bool = False) -> str:
    """The end of a message: the nearest choice, else (with `or_list`) all of them, else nothing."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"; did you mean '{match}'?"
    return f"; choose from {shorten(', '.join(choices), 300)}" if or_list and choices else ""


def grouped_number_hint(text: str) -> str:
    """The end of a message about text that may hold a number such as 1,024."""
    found = GROUPED_NUMBER.search(text)
    return f"; write {found[0].replace(',', '')} for {found[0]}" if found else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def shorten(text: str, width: int = 60) -> str:
    """`text` on one line of at most `width` characters."""
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def cut(text: str, most: int, between: str = " ") -> str:
    """The start and the end of a long text, and how much lies between them."""
    if len(text) <= most:
        return text
    note = f"[{len(text) - most:,} characters are left out]"
    return between.join((text[: most - most // 3], note, text[-(most // 3) :]))


def printable(text: str) -> str:
    """So that text from a spec or a kernel cannot steer the terminal, or start a line of its own in a CI log."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str) -> None:
    """A line for the user of a command, apart from its output."""
    print(printable(text), file=sys.stderr, flush=True)
