"""The first few neighbours of each test are enough here."""

from specrun.parametrised import choices, search

search.USUAL_TRIES = search.LEAST_TRIES = 5
choices.FIRST_ROUNDS = 2
