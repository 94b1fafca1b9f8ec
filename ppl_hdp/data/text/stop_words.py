"""Stop words: the lists, their selection for a corpus, and the acronyms that are spelled like them."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ppl_hdp.data.options import format_option, quote_value
from ppl_hdp.data.readers.files import read_lines
from ppl_hdp.data.text.words import convert_to_lowercase, normalize_word

LANGUAGE_CODES = dict(
    entry.split(":")
    for entry in """afrikaans:af arabic:ar armenian:hy basque:eu bengali:bn breton:br bulgarian:bg catalan:ca
    chinese:zh croatian:hr czech:cs danish:da dutch:nl english:en esperanto:eo estonian:et finnish:fi
    french:fr galician:gl german:de greek:el gujarati:gu hausa:ha hebrew:he hindi:hi hungarian:hu
    indonesian:id irish:ga italian:it japanese:ja korean:ko kurdish:ku latin:la latvian:lv lithuanian:lt
    malay:ms marathi:mr norwegian:no persian:fa polish:pl portuguese:pt romanian:ro russian:ru sesotho:st
    slovak:sk slovenian:sl somali:so spanish:es swahili:sw swedish:sv tagalog:tl thai:th turkish:tr
    ukrainian:uk urdu:ur vietnamese:vi yoruba:yo zulu:zu""".split()  # noqa: SIM905
)
_MIN_LIST_SIZE = 150  # of the intersection of two libraries' lists
_CANDIDATE_COUNT = 2_000  # the most frequent words, from which languages are detected
_ENGLISH_SHARE = 0.38  # of tokens; if the English list covers this, no other language can be common
_MIN_LANGUAGE_SHARE = 0.06  # of tokens; a language's list covers 15 to 50% of its own texts
_MIN_ENGLISH_SHARE = 0.01
_MIN_MATCHED_WORDS = 4
_COMMON_ACRONYMS = ("US", "WHO", "IT")
_MIN_ACRONYM_SHARE = 0.3  # of a word's occurrences that are in capitals; emphasis ("NOT") stays below it

# The libraries' lists for these languages hold content words ("computer", "empleo") or omit auxiliaries.
_OWN_LISTS = {
    "english": """a about above across after again against ain't all almost along already also although
        always am among an and another any anyone anything are aren't around as at be became because become
        becomes been before behind being below beside besides between beyond both but by can can't cannot
        could couldn't did didn't do does doesn't doing don't done down during each either else enough etc
        even ever every everyone everything few for from further had hadn't has hasn't have haven't having
        he hence her here hereby herein hers herself him himself his how however i if in indeed instead into
        is isn't it its itself just least less let many may me might more moreover most much must mustn't my
        myself neither never nevertheless no none nor not nothing now of off often on once one only onto or
        other others otherwise ought our ours ourselves out over own per perhaps quite rather same several
        shall she should shouldn't since so some someone something sometimes still such than that the their
        theirs them themselves then there thereby therefore therein thereof these they this those though
        through throughout thus to together too toward towards under unless until up upon us very via was
        wasn't we well were weren't what whatever when whenever where whereas whereby wherever whether which
        while who whoever whom whose why will with within without won't would wouldn't yet you your yours
        yourself yourselves""",
    "french": """à ai ainsi alors après as au aussi autre autres aux avait avant avec avez avoir avons ce
        cela celle celles celui ces cet cette ceux chaque chez comme dans de depuis des donc dont du elle
        elles en encore entre es est et étaient était été êtes être eu eux fait il ils je la le les leur
        leurs lors lui ma mais me même mes moi mon ne ni nos notre nous on ont ou où par parce pas peu peut
        plus pour quand que quel quelle qui sa sans se sera ses si soit sommes son sont sous suis sur ta te
        tes toi ton tous tout toute toutes très tu un une vers vos votre vous""",
    "german": """aber alle allem allen aller alles als also am an andere anderen auch auf aus bei beim bin
        bis bist da dabei damit dann das dass daß dem den denn der deren des dessen dich die dies diese
        diesem diesen dieser dieses dir doch dort du durch ein eine einem einen einer eines er es etwas euch
        für gegen habe haben hat hatte hatten hier ich ihm ihn ihnen ihr ihre ihrem ihren ihrer im immer in
        ins ist jede jeder jedes jetzt kann kein keine können man mehr mein meine mich mir mit muss nach
        nicht nichts noch nun nur ob oder ohne schon sehr sei sein seine seinem seinen seiner seit sich sie
        sind so soll sondern sowie über um und uns unser unsere unter vom von vor war waren was weil wenn
        wer werden wie wieder wir wird wo wurde wurden zu zum zur zwischen allerdings
        anderem anderer anderes bereits bzw dadurch dafür daher darauf darin darum davon dazu dein deine denen
        dennoch deshalb eben einige einigen einmal erst etwa euer eure ganz gar gewesen gibt hast hätte hätten
        ihres indem jedem jeden jedoch jene keinem keinen keiner konnte konnten könnte könnten mal meinem
        meinen meiner müssen musste seid seines selbst solche solchen sollen sollte sollten sonst sowohl trotz
        unserem unseren unserer viel viele vielen während wäre wären wegen welche welchem welchen welcher
        welches werde will wirst wollen wollte worden würde würden zwar""",
    "spanish": """al algo algunos ante antes aquí así aunque cada como con contra cual cuando de del desde
        donde durante el él ella ellas ellos en entre era eran es esa esas ese eso esos esta está están
        estar estas este esto estos fue fueron ha había han hasta hay he la las le les lo los más me mi mis
        mismo mucho muy nada ni no nos nosotros nuestra nuestro otra otras otro otros para pero poco por
        porque puede que qué quien se sea ser si sí sido sin sobre solo son su sus también tan tanto te
        tiene tienen toda todas todo todos tu un una unas uno unos usted ya yo""",
}


class StopWordSelection(NamedTuple):
    detect: bool  # add the lists of the corpus's languages
    languages: list[str]
    words: frozenset[str]


def parse_stop_words(choice: str | Path | Iterable[str] | None) -> StopWordSelection:
    """From "none", a file of words, or a list or comma-separated string of words, languages and "auto"."""
    if choice is None or (isinstance(choice, str) and choice == "none"):
        return StopWordSelection(False, [], frozenset())
    names = {"auto", *LANGUAGE_CODES}
    if isinstance(choice, str) and choice.lower() in names:
        choice = choice.lower()
    elif isinstance(choice, Path) or (isinstance(choice, str) and "," not in choice):
        if not Path(choice).is_file():
            raise ValueError(
                f"{format_option('stop_words')} takes auto, none, a language such as "
                "english or italian, a file, or "
                f"comma-separated words; {quote_value(choice)} is none of these (end a "
                "single word with a comma)"
            )
        lines = (line for line in read_lines(Path(choice), "utf-8") if not line.startswith("#"))
        return StopWordSelection(False, [], _normalize_words(re.split(r"[\s,;]+", " ".join(lines))))
    entries = [str(entry).strip() for entry in (choice.split(",") if isinstance(choice, str) else choice)]
    languages = [entry for entry in entries if entry in LANGUAGE_CODES]
    words = _normalize_words(word for entry in entries if entry not in names for word in entry.split())
    return StopWordSelection("auto" in entries, languages, words)


@cache
def load_stop_words(language: str) -> frozenset[str]:
    """Stopwords ISO has content words in many lists, so keep only those that `stop_words` lists too."""
    if language in _OWN_LISTS:
        return frozenset(_OWN_LISTS[language].split())
    import stop_words
    import stopwordsiso

    code = LANGUAGE_CODES[language]
    words = stopwordsiso.stopwords(code)
    shared = words.intersection(
        stop_words.get_stop_words(code) if code in stop_words.LANGUAGE_MAPPING else ()
    )
    return _normalize_words(shared if len(shared) >= _MIN_LIST_SIZE else words)


def detect_languages(frequencies: Counter[str]) -> list[str]:
    """The languages whose stop words cover much of a corpus, main language first; else English."""
    shares: Counter[str] = Counter()
    for word, frequency in frequencies.most_common(_CANDIDATE_COUNT):
        shares[convert_to_lowercase(word)] += frequency
    token_count = frequencies.total()

    def measure_coverage(language: str) -> float:
        matched = load_stop_words(language).intersection(shares)
        if len(matched) < _MIN_MATCHED_WORDS and language != "english":
            return 0.0
        return sum(shares[word] for word in matched) / token_count

    if measure_coverage("english") >= _ENGLISH_SHARE:
        return ["english"]
    languages = []
    # Greedy set cover. Ties go to the first of the own lists.
    while (
        measure_coverage(best := max([*_OWN_LISTS, *LANGUAGE_CODES], key=measure_coverage))
        >= _MIN_LANGUAGE_SHARE
    ):
        languages.append(best)
        for word in load_stop_words(best):
            del shares[word]
    return languages + ["english"] * (not languages or measure_coverage("english") >= _MIN_ENGLISH_SHARE)


def find_acronyms(frequencies: Counter[str], stop_words: frozenset[str]) -> frozenset[str]:
    """The stop words that are written in capitals far more often than the other stop words are."""
    capitals = Counter(
        {word.upper(): frequencies[word.upper()] for word in stop_words if word.upper() != word}
    )
    totals = capitals + Counter(
        {word: frequencies[word.lower()] + frequencies[word.title()] for word in capitals}
    )
    acronyms = set()
    for word, count in (+capitals).items():
        ignored = {word, *_COMMON_ACRONYMS}
        other_capitals = capitals.total() - sum(capitals[each] for each in ignored)
        baseline = other_capitals / max(totals.total() - sum(totals[each] for each in ignored), 1)
        threshold = min(5 * baseline, (1 + baseline) / 2)
        if word in _COMMON_ACRONYMS:
            is_acronym = count / totals[word] > threshold
        else:  # the pseudo-count discounts a few occurrences
            is_acronym = count / (totals[word] + 10) > max(threshold, _MIN_ACRONYM_SHARE)
        if is_acronym and 1 < len(word) <= 4:
            acronyms.add(word)
    return frozenset(acronyms)


def _normalize_words(words: Iterable[str]) -> frozenset[str]:
    return frozenset(convert_to_lowercase(normalize_word("\n".join(words))).split("\n")) - {""}
