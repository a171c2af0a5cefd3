"""The promises of docs/guarantees.md. Each check reports a breach through `stage.require`.

Always:

- Bodies keep to the lock's rules, from the grant until the code has left, or fit an open window within its bound.
- `hold.remaining` ends before a majority of its servers, or a healthy replica, would drop the hold.
- A lost hold never revives, an expired one is never renewed, the body is interrupted, and the exit raises.
- Fixed leases, `max_hold`, `min_hold` and each holder's limit are kept, and the index lists every entry.
- Fences rise, and nobody enters ahead of an earlier waiter that is still queued.
- A token works once at most, but for a stale copy, and never after its hold has ended.
- `wait_released` is never True while a holder, or whoever adopted from it, remains, and never False early.
- A transaction is applied once at most, only under the hold, and as the caller was told.
- Calls keep their time bounds, and no other exception escapes.
- After the faults every actor finishes, every kind is granted again, and no connection, task, timer or key is left.

While the seed is healthy, or has met only SETBACKS:

- A hold is lost only with cause, and there is no LockUnavailableError but after a loss.
- Waiters keep their places, and a name is handed on within 0.3 s of its last body leaving.

While it is healthy:

- A force release is noticed within 0.1 s, or by the age of 0.35 s.
- Nobody joins a queue that has its `max_waiters`, and a call that has ended leaves no hold or queue entry.
- A good token is accepted, and a cancelled `adopt` puts the hold back.
- `wait_released` returns within 1 s of the name coming free.
"""
