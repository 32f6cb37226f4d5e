"""The languages that can be rendered, and generators of random words that resemble them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

Rng = np.random.Generator


@dataclass(frozen=True)
class LanguageSpec:
    script: str
    """The class of its regions."""
    code: str
    """The value of `--language`."""
    test_characters: str
    """A font that has these is assumed to support the language."""
    package: str
    """A Debian package with such a font."""
    weight: float
    """Relative frequency among the lines of signs."""
    generate_text: Callable[[Rng], str]
    """Generates the text of one region: a word where words are spaced, and otherwise a phrase."""
    phrase_pattern: str
    """A regular expression that matches the text of one region in running text."""
    has_spaces: bool = True
    is_connected: bool = False
    """Whether letters join or stack, which rules out letter spacing."""


def _sample_string(rng: Rng, options: Sequence[str], probability: float = 1.0) -> str:
    return options[int(rng.integers(len(options)))] if rng.random() < probability else ""


def _make_range(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


def _generate_syllables(
    onsets: Sequence[str], vowels: Sequence[str], codas: Sequence[str], rng: Rng
) -> str:
    return "".join(
        _sample_string(rng, onsets, 0.9)
        + _sample_string(rng, vowels)
        + _sample_string(rng, codas, 0.35)
        for _ in range(rng.integers(1, 5))
    )


def _randomize_case(word: str, rng: Rng) -> str:
    return _sample_string(rng, [word, word.upper(), word.upper(), word.title(), word.title()])


def _generate_latin(rng: Rng) -> str:
    if rng.random() < 0.15:
        return _sample_string(rng, ["-", ".", "", "", ""]).join(
            str(rng.integers(10 ** rng.integers(1, 5))) for _ in range(rng.integers(1, 3))
        )
    if rng.random() < 0.2:
        return _randomize_case(
            _sample_string(rng, "a I of to in is it on at by we the and for all".split()), rng
        )
    onsets = [*"bbccddffgghhjkllmmnnppqrrsssttvwxyz", "th", "st", "ch", "sh", "pr", "tr"]
    return _randomize_case(
        _generate_syllables(onsets, "aaaeeeeiiioouy", "nnrrssttldmckg", rng), rng
    )


def _generate_cyrillic(rng: Rng) -> str:
    # At least one letter that Latin lacks, or the script would be ambiguous.
    word = _generate_syllables("бвгдклмнпрстфхчш", "аеиоуыя", "йнрстлмь", rng)
    return _randomize_case(_sample_string(rng, "бджзлпфцчшщюя") + word, rng)


_TIBETAN_STACKS = (
    "ཀ ཁ ག ང ཅ ཆ ཇ ཉ ཏ ཐ ད ན པ ཕ བ མ ཙ ཚ ཛ ཝ ཞ ཟ འ ཡ ར ལ ཤ ས ཧ ཨ ཁ ག ད པ བ མ ར ལ ས "
    "ཀྱ ཁྱ གྱ ཕྱ བྱ མྱ ཀྲ ཁྲ གྲ དྲ ཕྲ བྲ སྲ གླ བླ ཟླ སླ རྒ རྟ རྡ རྣ རྩ རྫ ལྗ ལྟ ལྡ ལྷ "
    "སྐ སྒ སྟ སྡ སྣ སྤ སྦ སྨ རྒྱ སྐྱ སྤྱ སྒྲ སྤྲ"
).split()


def _generate_tibetan(rng: Rng) -> str:
    syllables = (
        _sample_string(rng, "གདབམའ", 0.3)
        + _sample_string(rng, _TIBETAN_STACKS)
        + _sample_string(rng, "\u0f72\u0f74\u0f7a\u0f7c\u0f7c", 0.6)
        + _sample_string(rng, [*"གངངདནབམའརལས", "གས", "ངས", "འི"], 0.7)
        for _ in range(rng.integers(2, 11))
    )
    opening = _sample_string(rng, ["༄༅། །", "༄༅།།"], 0.2)
    return opening + "་".join(syllables) + _sample_string(rng, ["།", "།", "་", "། །"], 0.8)


@cache
def _get_common_characters(encoding: str) -> str:
    """Return level 1 of a national standard, which has the characters in everyday use."""
    leads = {"gb2312": range(0xB0, 0xD7), "big5": range(0xA4, 0xC6), "euc_kr": range(0xB0, 0xC9)}
    codes = bytes(byte for lead in leads[encoding] for t in range(0xA1, 0xFF) for byte in (lead, t))
    return codes.decode(encoding)


def _generate_ideographs(encoding: str, max_length: int, rng: Rng) -> str:
    count = rng.integers(2, max_length + 1)
    return "".join(_sample_string(rng, _get_common_characters(encoding)) for _ in range(count))


def _generate_simplified_chinese(rng: Rng) -> str:
    # The standard lists rare and common characters alike; signs favor those with few strokes.
    simple = "一二三人大小中上下工山川口门店市区公司心天水火生出入开文化业行日月东西北号车厂"
    return "".join(
        _sample_string(rng, simple, 0.25) or c for c in _generate_ideographs("gb2312", 9, rng)
    )


_DEVANAGARI = _make_range(0x915, 0x928) + _make_range(0x92A, 0x930) + "लवशषसह"
_ARABIC = _make_range(0x628, 0x63A) + _make_range(0x641, 0x648)
_THAI = _make_range(0xE01, 0xE23) + "ลวศสหอ"
_generate_devanagari = partial(
    _generate_syllables, _DEVANAGARI, "का मा रा सा त न ल प द".split(), "ािीुूेैों"
)
_generate_arabic = partial(_generate_syllables, _ARABIC, "اويلمن", _ARABIC)
_generate_thai_word = partial(_generate_syllables, "เแโไ" + _THAI, _THAI, "ะาิีึืุู่้")


_generate_traditional_chinese = partial(_generate_ideographs, "big5", 8)
_generate_korean = partial(_generate_ideographs, "euc_kr", 5)


def _generate_thai(rng: Rng) -> str:
    return _generate_thai_word(rng) + _generate_thai_word(rng)


_NOTO, _CJK = "fonts-noto-core", "fonts-noto-cjk"
_SYLLABLE = "[\u0f40-\u0f6c][\u0f40-\u0fbc]{0,11}"
_HANZI = "[\u4e00-\u9fff]{2,9}"
LANGUAGES = (
    LanguageSpec("tibetan", "bo", "ཀ\u0fb1\u0f7c་།", "fonts-monlam", 0.34, _generate_tibetan,
                 f"(?:{_SYLLABLE}་){{1,8}}{_SYLLABLE}[་།]?", has_spaces=False, is_connected=True),
    LanguageSpec("chinese", "zh-cn", "门车业罐", _CJK, 0.24, _generate_simplified_chinese,
                 _HANZI, has_spaces=False),
    LanguageSpec("chinese", "zh-tw", "門車說罐", _CJK, 0.07, _generate_traditional_chinese,
                 _HANZI, has_spaces=False),
    LanguageSpec("latin", "en", "AZaz09", _NOTO, 0.18, _generate_latin,
                 "[A-Za-zÀ-ÖØ-öø-ÿ]{1,16}"),
    LanguageSpec("other", "hi", "कैहि", _NOTO, 0.05, _generate_devanagari,
                 "[अ-ह][ँ-्]{1,14}", is_connected=True),
    LanguageSpec("other", "ar", "بعيه", _NOTO, 0.035, _generate_arabic,
                 "[\u0621-\u064a]{2,14}", is_connected=True),
    LanguageSpec("other", "th", "ก้ฮเ", _NOTO, 0.035, _generate_thai,
                 "[ก-ฮเ-ไ][ก-์]{3,20}", has_spaces=False, is_connected=True),
    LanguageSpec("other", "ko", "가한힘", _CJK, 0.03, _generate_korean, "[가-힣]{2,6}"),
    LanguageSpec("other", "ru", "бжЯщ", _NOTO, 0.02, _generate_cyrillic, "[\u0410-\u044f]{4,16}"),
)  # fmt: skip
