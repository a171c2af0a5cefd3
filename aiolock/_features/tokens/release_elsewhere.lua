-- Releases for a holder that listens, and tells it so: else it would take its hold to have vanished, and be waited for.
-- Replies 'held' or 'gone'.
local owner, mode = unpack(ARGV)
-- uses: base, channels, vanished, leaving
local held = leave(owner, mode)
if held then
  record(owner, RELEASED, MINUTE_MS)
  publish(queue .. ':evicted', owner)
end
if pass_on(held) then wake_redisson() end
return held and 'held' or 'gone'
