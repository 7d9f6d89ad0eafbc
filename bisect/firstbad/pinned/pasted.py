"""What comes along when a listing is copied from a terminal, a notebook or an issue."""

import re

_INVISIBLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\u200b-\u200f\u2060\ufeff\x1a]")
_WIDE_SPACE = re.compile(r"[^\S\n\t ]")

_PROMPT = r"""
    (\([^()]*\)\s*)*
    ( PS\b[^=]*> | [a-z]:\\[^=]*> | [^=\#]*[$%\u276f\u03bb] | (\S*@|bash|sh-|/)[^=]*\# | >{1,3} | \u279c[^=]*?
    | In\s*\[\d*\]: )?
"""
_COMMAND = r"""
    [!%]?
    ( (\S*py(thon)?[\d.]*(\.exe)?\s+(-3\S*\s+)?-m\s+ | uv\s+ | \w+\s+run\s+)?
      (\S*pip[\d.]*|(micro)?mamba|conda)(\.exe)? \s+ (freeze|list|inspect|(env\s+)?export)
    | uv\s+export | (cat|type|get-content|git\s+show)\s+[./\\]*[a-z]\S*
    ) (\s.*)?
"""
_NOISE = re.compile(
    rf"""
      {_PROMPT} \s* ({_COMMAND})?
    | (```|~~~)[`~]*\s*[\w-]* | </?(details|pre|code)> | (<details>)?<summary>.*</summary>
    | [-\u2500\s]+
    | (\[notice\] | (warning|deprecation|note): | you\ (are\ using\ pip|should\ consider\ upgrading)) .*
    | using\ python\ \S+\ environment\ at.* | list\ of\ packages\ in\ environment.*
    """,
    re.I | re.X,
)
_LONGEST_NOISE = 500  # keeps the pattern's backtracking harmless


def without_noise(text: str) -> str:
    """The text with prompts, commands, fences, rules and notices blanked, so that lines keep their numbers.

    A prompt is noise only if nothing or a known command follows it: an entry is never mistaken for one.
    """
    lines = _WIDE_SPACE.sub(" ", _INVISIBLE.sub("", text)).split("\n")
    return "\n".join("" if _is_noise(" ".join(line.split())) else line for line in lines)


def _is_noise(line: str) -> bool:
    return len(line) <= _LONGEST_NOISE and bool(_NOISE.fullmatch(line))
