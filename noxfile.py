"""`nox` runs lint, types, tests and package. `nox -l` lists the rest."""

import os
import sys
import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests", "package"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
EXTRAS = "[cli,otel]"

OLD_CLIENT = ["redis==5.2.0", "celery==5.5.*"]  # a newer Celery refuses that redis-py

# Python, libraries and server, as conda-forge and PyPI call them.
CORNERS = {
    "oldest": ("3.11", [*OLD_CLIENT, "hiredis==3.0.0"], "redis-server=6.2"),
    "newest": ("3.15", [], "redis-server"),
    "valkey": ("3.13", [], "valkey-server"),
    "old-client": ("3.14", OLD_CLIENT, "redis-server"),
    "redis-7.2.4": ("3.11", [], "redis-server=7.2.4"),  # it writes a round Lua number as 1e+8
    "old-server": ("3.12", [], "redis-server=6.2"),
}


def install(session, *groups, extras="", also=()):
    session.install("-e", f".{extras}", *nox.project.dependency_groups(PROJECT, *groups), *also)


def run_tests(session, python, *options, **environment):
    # More workers than cores, since many tests only wait. Stealing keeps tests that share a fixture together.
    arguments = session.posargs or ["-n", "6", "--dist", "worksteal"]
    # Tests start Python hundreds of times, and each would compile the package anew.
    environment["PYTHONDONTWRITEBYTECODE"] = None
    session.run(python, "-X", "dev", "-m", "pytest", *options, *arguments, env=environment, external=True)


@nox.session
def lint(session):
    """Run ruff on all code, and check the package's layers."""
    session.install("ruff", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports", "--no-cache", silent=True)


@nox.session
def types(session):
    """Run mypy --strict on the package."""
    install(session, extras=EXTRAS, also=["mypy"])
    session.run("mypy")


@nox.session
def tests(session):
    """Run the tests, but for those marked `full`. Arguments after -- go to pytest."""
    install(session, "test", extras=EXTRAS)
    run_tests(session, "python")


@nox.session
def full(session):
    """Run every test on every kind of lock and topology. Arguments after -- go to pytest."""
    install(session, "test", extras=EXTRAS)
    session.install("--no-deps", "arq")
    run_tests(session, "python", "--full")


@nox.session
def compat(session):
    """Share locks with processes of each released version, and compare the APIs. Arguments after -- go to pytest."""
    install(session, "test", extras="[cli]", also=["griffe"])
    session.run("python", "-m", "pytest", "tests/interop/releases", *(session.posargs or ["-n", "2"]))


@nox.session
def proxies(session):
    """Take locks through HAProxy and twemproxy, and on Kvrocks, which it fetches. Arguments after -- go to pytest."""
    install(session, "test", extras="[cli]")
    session.run("python", "-m", "pytest", "tests/interop/proxies", "--timeout", "900", *session.posargs)


@nox.session
def demo(session):
    """Give away prizes without the lock and with it, kill a holder, then wipe the server under another."""
    install(session, "servers")
    session.run("python", "-m", "examples.demo")


@nox.session
def torture(session):
    """Take locks in several processes amid random faults. Arguments after -- go to it; try --help."""
    install(session, "servers")
    session.run("python", "-m", "tests.verification.torture", *session.posargs)


@nox.session
def simulate(session):
    """Run the package on a virtual clock amid faults. Arguments after -- go to it; try --help."""
    install(session, "simulator")
    session.run("python", "-m", "tests.verification.simulator", *session.posargs)


@nox.session
@nox.parametrize("module", ["tests.verification.mutants", "tests.verification.mutation"], ids=["planted", "mutmut"])
def mutants(session, module):
    """Plant bugs or run mutmut, and see that each change is caught. Arguments after -- go to it; try --help."""
    install(session, "test", extras=EXTRAS, also=["mutmut>=3.10,<3.11"])  # another would make other mutants
    session.run("python", "-m", module, *session.posargs)


@nox.session
def bench(session):
    """Measure aiolock beside its peers. Arguments after -- go to it; try --help."""
    install(session, "bench", extras="[otel]")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session(reuse_venv=False)
def package(session):
    """Build the wheel, install it outside the checkout and take a lock."""
    session.install("build", *nox.project.dependency_groups(PROJECT, "servers"))
    with tempfile.TemporaryDirectory() as folder:
        session.run("python", "-m", "build", "--outdir", folder, silent=True)
        session.install(str(next(Path(folder).glob("*.whl"))))
        session.run("python", "-m", "tests.support.check_wheel", folder)


@nox.session
@nox.parametrize("corner", list(CORNERS), ids=list(CORNERS))
def matrix(session, corner):
    """Run every test with the oldest or newest Python, redis-py and server."""
    version, pins, server = CORNERS[corner]
    session.install(*nox.project.dependency_groups(PROJECT, "servers"))
    python = sys.executable
    if not sys.version.startswith(f"{version}."):
        python = session.run("python", "-m", "tests.support.binaries", f"python={version}", silent=True).strip()
    folder = Path(session.create_tmp()).resolve() / "venv"
    session.run(python, "-m", "venv", folder, external=True)
    python = os.fspath(folder / "bin" / "python")
    requirements = [*nox.project.dependency_groups(PROJECT, "test"), *pins]
    session.run(python, "-m", "pip", "install", "-e", f".{EXTRAS}", *requirements, external=True, silent=True)
    run_tests(session, python, "--full", AIOLOCK_SERVER=server)
