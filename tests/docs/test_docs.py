"""Every snippet of the README and docs/ runs, and every link and cited test exists.

A block fenced as `python` is one of three things:

    a program    it calls asyncio.run() or anyio.run(), and runs alone
    tests        it defines tests or fixtures; a page's blocks of this kind are one pytest module
    a step       a page's steps run in order, in one namespace and one task, and may `await`;
                 `redis` is a client with default settings

Each gets REDIS_URL, an empty server and an empty folder. A block fenced as `py` only has to parse.

In the tutorial, each later block replaces `buy` in the first, and the `text` block after it is all that the program
then prints. test_recipe_page.py calls the functions that the recipes define.
"""

import ast
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL, RECIPES = ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"
FENCE = re.compile(r"^( *)(`{3,})(\w*)[^\n]*\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)
TEST = re.compile(r"^\s*(?:async )?def (test_\w+)", re.MULTILINE)

RUN_STEPS = """
import ast, asyncio, inspect, os
from redis.asyncio import Redis

async def main():
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        namespace = {{"__name__": "__main__", "redis": redis}}
        for step in {steps!r}:
            outcome = eval(compile(step, {page!r}, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
            if inspect.iscoroutine(outcome):
                await outcome

asyncio.run(main())
"""
PYTEST_SETTINGS = """
[pytest]
asyncio_mode = auto
asyncio_default_fixture_loop_scope = function
filterwarnings = error
"""


class Block(NamedTuple):
    language: str
    line: int
    code: str

    @property
    def kind(self):
        if TEST.search(self.code) or "@pytest.fixture" in self.code:
            return "tests"
        return "program" if re.search(r"\b(asyncio|anyio)\.run\(", self.code) else "step"

    @property
    def in_place(self):
        """The code, moved down so that a traceback gives the page's line numbers."""
        return "\n" * self.line + self.code


def blocks(page, language):
    text = page.read_text()
    found = [
        Block(fence[3], text.count("\n", 0, fence.start(4)), textwrap.dedent(fence[4]))
        for fence in FENCE.finditer(text)
    ]
    return [block for block in found if block.language == language]


def runs(page):
    """A name and a source file for each process that the page needs."""
    code = blocks(page, "python")
    if steps := [block.in_place for block in code if block.kind == "step"]:
        yield "steps", RUN_STEPS.format(steps=steps, page=str(page))
    if tests := [block.code for block in code if block.kind == "tests"]:
        yield "tests", "\n\n".join(tests)
    for block in code:
        if block.kind == "program":
            yield f"line {block.line}", block.in_place


def run(name, source, server, folder):
    """Returns stdout and stderr together, as a terminal would show them."""
    (folder / "snippet.py").write_text(source)
    (folder / "pytest.ini").write_text(PYTEST_SETTINGS)
    as_tests = ["-m", "pytest", "-q", "-p", "no:anyio"] if name == "tests" else []
    process = subprocess.run(
        [sys.executable, "-u", "-W", "error", *as_tests, "snippet.py"],
        cwd=folder,
        env=os.environ | {"REDIS_URL": server.url, "PYTHONPATH": str(ROOT)},  # development.md imports `tests`
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    output = process.stdout
    assert process.returncode == 0, output
    assert not re.search("was never (awaited|retrieved)", output), output
    if name == "tests":  # a test that is skipped, or hidden by a namesake, shows nothing
        passed = re.search(r"(\d+) passed", output)
        assert passed and int(passed[1]) >= len(TEST.findall(source)), output
    return output


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = set(re.findall(r'<a (?:id|name)="([^"]+)"', prose(page)))
    for heading in re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        anchor = stem = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    links = re.findall(r'(?:\]\(|^\[[^\]^]+\]: +|\b(?:src|href)=")([^\s)"]+)', text, re.MULTILINE)
    broken = []
    for link in links:
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    return broken


def missing_tests(page):
    """Citations look like `test_name`, `test_file.py` or `tests/folder/test_file.py::test_name[case]`."""
    defined = {path.as_posix(): TEST.findall(path.read_text()) for path in ROOT.glob("tests/**/test_*.py")}
    missing = []
    for code in re.findall(r"`([^`\n]+)`", prose(page)):
        for file, name in re.findall(r"(?<![\w/])(?=[\w/]*\btest_\w)([\w/]+\.py)?(?:::)?(test_\w+)?", code):
            in_file = [names for path, names in defined.items() if not file or path.endswith(f"/{file}")]
            if not any(not name or name in names for names in in_file):
                missing.append(code)
    return missing


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        pytest.param(name, source, id=f"{page.name} {name}", marks=[pytest.mark.full] if page == RECIPES else [])
        for page in PAGES
        if page != TUTORIAL
        for name, source in runs(page)
    ],
)
def test_the_code_runs(name, source, server, tmp_path):
    run(name, source, server, tmp_path)


def lessons():
    first, *later = blocks(TUTORIAL, "python")
    before, after = re.split(r"^async def buy\(.*\n(?: .*\n)+", first.code, flags=re.MULTILINE)
    programs = [first, *(block._replace(code=before + block.code + after) for block in later)]
    for program, output in zip(programs, blocks(TUTORIAL, "text"), strict=True):
        takes_seconds = re.search(r"(sleep\(|seconds_to_pay=)[1-9]", program.code)
        marks = [pytest.mark.full] if takes_seconds else []
        yield pytest.param(program, output, id=f"line {program.line}", marks=marks)


@pytest.mark.parametrize(("program", "output"), list(lessons()))
def test_the_tutorial_shows_what_its_programs_print(program, output, server, tmp_path):
    assert run("program", program.code, server, tmp_path) == output.code


def parse_signatures(page):
    for block in blocks(page, "py"):
        ast.parse(block.in_place, page)


@every_page
def test_signatures_parse(page):
    parse_signatures(page)


@every_page
def test_links_resolve(page):
    assert broken_links(page) == []


@every_page
def test_cited_tests_exist(page):
    assert missing_tests(page) == []


@pytest.fixture
def page_of(tmp_path):
    def write(text):
        (tmp_path / "page.md").write_text(text)
        return tmp_path / "page.md"

    return write


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (
            ["await redis.set('key', 1)\nkey = 'key'", "assert not await redis.get(key), 'it is set'"],
            "Error: it is set",
        ),
        (["import asyncio\nasyncio.sleep(0)"], "never awaited"),
        (["import asyncio\nasyncio.run(redis.ping())"], "name 'redis' is not defined"),
        (["async def test_it():\n    assert 1 + 1 == 3"], "1 failed"),
        (["def test_it():\n    assert 1 + 1 == 3", "def test_it():\n    pass"], "1 passed"),
    ],
    ids=["step", "missing await", "program", "test", "hidden test"],
)
def test_broken_code_is_caught(page_of, code, complaint, server, tmp_path):
    text = "".join(f"```python\n{block}\n```\n\n" for block in code)
    [(name, source)] = runs(page_of("- In a list:\n\n" + textwrap.indent(text, "  ")))
    with pytest.raises(AssertionError, match=complaint):
        run(name, source, server, tmp_path)


def test_broken_signatures_links_and_citations_are_caught(page_of):
    page = page_of(
        "# The `lock.acquire()` call\n```py\ndef (\n# comment\n```\n"
        "[a](#the-lockacquire-call) [b](page.md#comment) [c](gone.md) [d](https://example.invalid) `x[0](y)`\n"
        "`test_links_resolve` `tests/docs/test_docs.py::test_links_resolve[x]` `test_docs.py` `pytest_plugins`\n"
        "`test_gone` `tests/test_gone.py` `test_queue.py::test_links_resolve`\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.md"]
    assert missing_tests(page) == ["test_gone", "tests/test_gone.py", "test_queue.py::test_links_resolve"]
    with pytest.raises(SyntaxError):
        parse_signatures(page)
