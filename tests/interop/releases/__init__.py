"""The rolling-deploy check, `nox -s compat`: each released package beside the working tree's.

    release.py   which commits are released, and a copy of each package
    pairings.py  which two versions a test runs on
    kinds.py     the kinds of lock; a new one needs only a row there
    agent.py     a process on one copy of the package; a new operation is a method there
    side.py      a test's handle on such a process
    history.py   what is wrong with a record of holds
    defects.py   planted incompatibilities, which show that the checks can fail

A test that takes `meet` runs beside each release, with each version on each side, unless `between(...)` names the
pairings. One that takes `pair` also runs for each kind and topology.

test_api.py doesn't compare the options in `**options`, or whether a method is `async`.
"""
