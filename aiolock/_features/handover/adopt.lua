-- Moves the hold of `from` to `owner`, ahead of the queue. Running it again only refreshes what it did.
-- who: the new holder's JSON. min_hold: the first grant's, in ms. Replies {'granted', the new fence} or {'gone'}.
local owner, mode, from, ttl, who, min_hold = unpack(ARGV)
-- uses: base, fence, KIND, queue, KIND_transfer
open()
local description = regrant(owner, tonumber(ttl))
if description then return {'granted', tonumber(description:match('^%d+'))} end
description = description_of(from)
if not description then return {'gone'} end

local now = microseconds()
local now_ms, granted = math.floor(now / 1000), tonumber(description:match(' (%d+)')) -- min_hold counts from then
local fence = record_fence(math.max(now, (granted + 1) * 1000), now) -- a later ms marks it as adopted
local expiry = math.max(now_ms + ttl, math.min(granted, now_ms) + min_hold)
rewrite(from, owner, expiry, int(fence) .. ' ' .. int(granted) .. ' ' .. who)
announce()
return {'granted', fence}
