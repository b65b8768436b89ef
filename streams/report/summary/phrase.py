"""A sentence with blanks, in both languages."""

from firstfault.core.findings import Language, Words


class Phrase(Words, frozen=True):
    en_one: str = ""  # English for when {n} is 1

    def __call__(self, language: Language, **blanks: object) -> str:
        is_one = self.en_one and language == "en" and blanks.get("n") == 1
        return (self.en_one if is_one else self.say(language)).format(**blanks)
