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

Most bodies take a few milliseconds. A quarter of the names are held for 0.3 to 2.4 s at a time, by bodies that take
up to 0.2 s to leave when interrupted. Of the faults:

- 60% strike a worker. It is killed, or stopped for up to two leases, which stands in for a suspend. Its links are
  cut, silenced or delayed, or lose a reply. Its tasks are cancelled, or scripts are flushed.
- 30% are FLUSHALL, DEL, eviction under `maxmemory`, and `force_release()`.
- 10% strike servers. A master, or up to all three of a Redlock's, restarts with its data, empty, or from an older
  snapshot. On `sentinel` and `cluster`, where each master has a replica, a bystander restarts, and a failover is
  manual, follows a kill, or promotes a replica that lags by 0.2 to 1 s. On `cluster`, a slot migrates.
"""
