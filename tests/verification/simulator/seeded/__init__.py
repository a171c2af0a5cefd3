"""The seeded simulation: actors take locks amid faults, and checks watch them and the servers.

Two to four processes, with clock rates up to 1% apart, take one or two families of lock for seven leases. Holders
work, extend, re-enter, downgrade and send transactions. Some are cancelled, some work on after a loss, some never
release, and some detach and send their token to other processes. Other tasks call `wait_released`. Three seeds in ten
have replicas, and one in 14 has 34 readers or permit holders, so that the index is used.

Until its first fault that is not one of MISHAPS, a seed is healthy, and more is checked.

    To add                          List it in
    a kind of lock                  FAMILIES or CROWDS, in kinds.py
    a way to take and release one   STYLES, in actors.py
    something that a holder does    OPERATIONS, in operations.py
    a fault                         FAILURES, SETBACKS or MISHAPS, in faults.py

Take all chance from `stage.chance`, and iterate over no set, so that a seed's history never varies.
"""
