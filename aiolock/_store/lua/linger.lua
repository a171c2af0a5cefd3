-- Records that a holder whose hold has vanished is at work for up to ARGV[2] ms more. See vanished.lua.
-- ARGV[1], ARGV[3]: its owner and its fence. Replies 'recorded', or why it isn't waited for: 'evicted' or 'released'.
local owner, ms, fence = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local mark = tonumber(call('zscore', vanished, owner) or '')
if mark == RELEASED then return 'released' end
if mark == EVICTED or fence <= (noted('dismissed') or 0) then return 'evicted' end
call('zrem', vanished, owner) -- once a script has written, a full server lets it go on
record(owner, microseconds() + ms * 1000, ms)
return 'recorded'
