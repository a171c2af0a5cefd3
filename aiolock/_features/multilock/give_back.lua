-- Releases only the grant with this fence: its owner may have the name again by the time that this runs.
-- Replies 'held' or 'gone'.
local owner, mode, fence = unpack(ARGV)
-- uses: base, leaving
if fence ~= tostring(redis.pcall('hget', name, HOLDER)):match('^%d+') then return 'gone' end
local held = leave(owner, mode)
if pass_on(held) then wake_redisson() end
return held and 'held' or 'gone'
