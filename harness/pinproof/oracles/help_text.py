"""The flags and defaults in the output of `llama-server --help`."""

import re
import zlib

_ENTRY = re.compile(r"^ {0,9}((?:-[\w-]+,? +)*-[\w-]+)(.*(?:\n {10,}[^-\s].*)*)", re.M)


def listed_flags(text: str) -> dict[str, str]:
    """Each flag's description. Builds go on listing flags that they have removed; those are left out."""
    return {
        flag: " ".join(description.split())
        for names, description in _ENTRY.findall(text)
        for flag in re.findall(r"-+[a-zA-Z][\w-]*", names)
        if "has been removed" not in description
    }


def listed_options(text: str) -> list[list[str]]:
    """The spellings of each option. A name such as --fim-qwen-1.5b goes on past a dot."""
    entries = (each for each in _ENTRY.findall(text) if "has been removed" not in " ".join(each[1].split()))
    spelled = (names + re.split(r"\s", said)[0] for names, said in entries)
    return [found for names in spelled if (found := re.findall(r"-+[a-zA-Z][\w.-]*", names))]


def listed_speculations(text: str) -> list[str]:
    found = re.search(r"^--spec-type +\[?([\w,|-]+)", text, re.M)
    return re.split("[,|]", found[1]) if found else []


def listed_templates(text: str) -> list[str]:
    found = re.search(r"list of built-in templates:([^(]*)", text)
    return re.findall(r"[\w.-]+", found[1]) if found else []


def listed_defaults(flags: dict[str, str]) -> dict[str, str]:
    found = {flag: re.search(r"default: '?([^,;)'\s]+)", text) for flag, text in flags.items() if flag[:2] == "--"}
    return {flag: re.sub(r"(?<=\d)\.0+$|(?<=\.\d)0+$", "", value[1]) for flag, value in found.items() if value}


def listed_replacements(text: str) -> dict[str, str]:
    """For a flag that is listed as removed, what the help says to use."""
    hints = (
        (names, re.search(r"has been removed\W+use (.*?)(?: \(env.*)?$", " ".join(said.split())))
        for names, said in _ENTRY.findall(text)
    )
    return {
        flag: hint[1].rstrip(".") for names, hint in hints if hint for flag in re.findall(r"-+[a-zA-Z][\w-]*", names)
    }


def meanings(flags: dict[str, str]) -> dict[str, str]:
    """A checksum of each flag's description, by which a renamed flag is recognised."""
    return {flag: f"{zlib.crc32(text.partition('(')[0].strip().encode()):08x}" for flag, text in flags.items()}
