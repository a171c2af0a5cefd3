"""A Lua file's `-- uses:` and `-- gives:` lines are true: no name crosses from one file to another unannounced."""

import re

import pytest

from .test_tables import FILES

TEXTS = {name: path.read_text("utf-8") for name, path in FILES.items()}
LUA = """and break do else elseif end false for function if in local nil not or repeat return then true until while
    ipairs math pairs select string table tonumber tostring type unpack redis ARGV KEYS"""
EVERYWHERE = {*LUA.split(), "SHARED", "CLUSTER", "DB", "mode"}  # a script that stores holds has the argument `mode`


def listed(name, word):
    return {each for line in re.findall(rf"^-- {word}: (.*)", TEXTS[name], re.MULTILINE) for each in line.split(", ")}


def code(name):
    """Without comments and strings."""
    return re.sub(r"--.*|'(?:\\.|[^'\\])*'", "", TEXTS[name])


def names_in(lists):
    return set(re.findall(r"\w+", " ".join(lists)))


def declared(name, indent=".*?"):
    return names_in(re.findall(rf"^{indent}\blocal (?:function )?(\w+(?:, \w+)*)", code(name), re.MULTILINE))


def taken(name):
    """The names that it mentions but doesn't declare. Scopes within the file aren't told apart."""
    text = code(name)
    parameters = names_in(re.findall(r"function ?\w*\((.*?)\)", text) + re.findall(r"\bfor (\w+(?:, \w+)*)", text))
    text = re.sub(r"(?<=[{,] )\w+ = (?=[^{}\n]*\})|(?<=\{)\w+ = |(?<!\.)[.:]\w+", " ", text)  # fields
    return set(re.findall(r"\b[A-Za-z_]\w*", text)) - declared(name) - parameters - EVERYWHERE


def used(name, kind):
    return {each.replace("KIND", kind) for each in listed(name, "uses")}


@pytest.mark.parametrize("kind", ["mutex", "shared"])
@pytest.mark.parametrize("name", sorted(FILES))
def test_what_a_file_takes_is_given_by_one_that_it_names(name, kind):
    assert taken(name) - {given for other in used(name, kind) for given in listed(other, "gives")} == set()


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_file_has_what_it_gives(name):
    assert listed(name, "gives") - declared(name, indent="") == set()


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_file_names_none_from_which_it_takes_nothing(name):
    others = used(name, "mutex") | used(name, "shared")
    assert {other for other in others if not listed(other, "gives") & taken(name)} == set()
