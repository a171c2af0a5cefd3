-- Releases a Redlock's minority. That frees the name for none of its waiters, so it doesn't wake them.
-- Replies 'held' or 'gone'.
local owner, mode = unpack(ARGV)
-- uses: leaving
local held = leave(owner, mode)
forget_vanished(owner)
pass_on(held)
return held and 'held' or 'gone'
