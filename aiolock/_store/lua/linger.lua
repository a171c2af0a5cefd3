-- Records that a holder whose hold has vanished is at work for up to `ms` more. See vanished.lua.
-- Replies {'recorded', 'evicted' or 'released', for how many ms it is waited for}.
local owner, ms, fence = unpack(ARGV)
-- uses: base, vanished
ms, fence = tonumber(ms), tonumber(fence)

local mark = tonumber(call('zscore', vanished, owner) or '')
if mark == RELEASED then return {'released', 0} end
if mark == EVICTED then return {'evicted', ANSWER_MS - (microseconds() - (noted('evicted') or 0)) / 1000} end
if fence <= (noted('dismissed') or 0) then return {'evicted', 0} end
call('zrem', vanished, owner) -- once a script has written, a full server lets it go on
record(owner, microseconds() + ms * 1000, ms)
return {'recorded', ms}
