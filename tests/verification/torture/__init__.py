"""Processes take locks while faults strike them; a checker then reads what they recorded.

    __main__   the command line and the summary
    driver     one run: paces the faults, winds down, asks the checker
    faults     what can be done to a worker
    wipes      what can be done to the keys
    outages    what can be done to the servers, which `deployments` builds for each topology
    stage      the servers, the proxies and the worker processes
    worker     the program of a worker; `broken` has defects to plant in it, and `redis_py` the lock to compare with
    checker    the verdict, from the `records` alone; `windows` has the overlaps that the docs leave open
    plan       what the driver and the workers agree on

The seed fixes the order of the faults and each task's choices. The interleaving is the machine's.
"""
